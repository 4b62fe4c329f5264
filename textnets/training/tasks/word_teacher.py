"""The teacher of a supervised unit: a logistic regression on words and pairs of words."""

import itertools
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from scipy import sparse

from textnets.corpus.framing import frame
from textnets.corpus.manifest import Corpus
from textnets.corpus.polarity import NEITHER, polarity
from textnets.errors import UserError
from textnets.features.cache import INDEX
from textnets.features.ragged import Ragged, byte_rows
from textnets.io.rows import Row
from textnets.io.storage import Location, cache_key, finished_folder, new_cache_folder
from textnets.models.lstm.inference import word_bounds
from textnets.models.lstm.supervised import length_scale

logger = logging.getLogger(__name__)

TEACHERS, WEIGHTS = "teachers", "teacher.safetensors"
MOST_BYTES, MOST_WEIGHTS, MOST_CLASSES = 32_000_000, 2_000_000, 100
FEWEST_TEXTS = 6  # of each class
LEAST_COUNT, INVERSE_PENALTY = 4, 2.0
NO_WORD, UNKNOWN = 0, 1  # The terms that the teacher knows are numbered after these.
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_FACTORS = np.random.default_rng(0).integers(2**63, size=64, dtype=np.uint64) | np.uint64(1)


class _Judged(NamedTuple):
    labels: Sequence[str]
    ratings: Sequence[float]


def classes_of(concept: str, rows: Sequence[Row]) -> tuple[tuple[str, ...], np.ndarray]:
    """Returns the concept's classes, and each row's number among them or NEITHER."""
    if concept == "sentiment":
        ratings = ([] if row.rating is None else [row.rating] for row in rows)
        return polarity(
            [_Judged(row.labels or (), x) for row, x in zip(rows, ratings, strict=True)]
        )
    names = sorted({row.label for row in rows if row.label is not None})
    if not 2 <= len(names) <= MOST_CLASSES or any(row.text_labels for row in rows):
        raise UserError(
            f"--supervise label needs one label for a text, of 2 to {MOST_CLASSES} classes. "
            "Prepare the corpus with such a --label-column, or supervise sentiment."
        )
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    return tuple(names), np.array([numbers.get(row.label, NEITHER) for row in rows])


class Words(NamedTuple):
    after: np.ndarray  # the place of the byte after each word, among all documents' bytes
    document: np.ndarray
    hashes: np.ndarray  # (2, words): of the word, and of the pair that it ends

    @classmethod
    def of(cls, documents: Ragged) -> "Words":
        first, after = word_bounds(documents.values)
        offsets = np.append(0, (after - first).cumsum())
        within = np.arange(offsets[-1]) - offsets[:-1].repeat(after - first)
        letters = _LOWER[documents.values[first.repeat(after - first) + within]]
        sums = np.append(np.uint64(0), (letters * _FACTORS[within % len(_FACTORS)]).cumsum())
        word, document = (
            np.diff(sums[offsets]),
            np.searchsorted(documents.offsets, after, "right") - 1,
        )
        before = np.where(np.diff(document, prepend=-1) == 0, np.roll(word, 1), np.uint64(0))
        return cls(after, document, np.stack([word, (before + _FACTORS[0]) * _FACTORS[1] + word]))


def _numbers(terms: np.ndarray, words: Words) -> np.ndarray:
    place = np.searchsorted(terms, words.hashes).clip(max=len(terms) - 1)
    return np.where(terms[place] == words.hashes, place + UNKNOWN + 1, UNKNOWN)


def _counts(terms: np.ndarray, words: Words, documents: Ragged) -> sparse.csr_array:
    numbers, rows = _numbers(terms, words).ravel(), np.tile(words.document, 2)
    values = (numbers != UNKNOWN) / length_scale(documents.lengths)[rows]
    return sparse.csr_array((values, (rows, numbers)), (len(documents), len(terms) + UNKNOWN + 1))


def decide(scores: np.ndarray) -> np.ndarray:
    """Returns the class for each row of a teacher's or a supervised unit's values."""
    return scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)


@dataclass(frozen=True)
class WordTeacher:
    classes: tuple[str, ...]
    terms: np.ndarray  # sorted hashes
    weights: np.ndarray  # (term numbers, units)
    bias: np.ndarray
    mean_square: float  # of a word's score

    @classmethod
    def fit(cls, concept: str, rows: Sequence[Row]) -> "WordTeacher":
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        classes, y = classes_of(concept, rows)
        sizes = np.bincount(y[y != NEITHER], minlength=len(classes))
        if sizes.min() < (FEWEST_TEXTS if len(classes) == 2 else 1):
            raise UserError(
                f"--supervise {concept} needs {FEWEST_TEXTS} training texts of each class, and "
                f"{classes[sizes.argmin()]} has {sizes.min()}. Add texts, or drop --supervise."
            )
        documents = byte_rows(frame(row.text) for row in itertools.compress(rows, y != NEITHER))
        words = Words.of(documents)
        seen, counts = np.unique(words.hashes, return_counts=True)
        most = min(max((counts >= LEAST_COUNT).sum(), 100), MOST_WEIGHTS // len(classes))
        terms = np.sort(seen[np.argsort(-counts, kind="stable")[:most]])
        regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.fit(_counts(terms, words, documents), y[y != NEITHER])
        weights = np.ascontiguousarray(regression.coef_.T, np.float32)
        some = weights[_numbers(terms, words)[:, :100_000]].sum(0)
        bias = regression.intercept_.astype(np.float32)
        return cls(classes, terms, weights, bias, float(np.square(some).mean()) + 1e-9)

    @classmethod
    def read(cls, folder: Location) -> "WordTeacher":
        index = (folder / INDEX).read_json()
        arrays = safetensors.numpy.load((folder / WEIGHTS).read_bytes())
        return cls(tuple(index["classes"]), **arrays, mean_square=index["mean_square"])

    def write(self, folder: Location) -> None:
        arrays = {"terms": self.terms, "weights": self.weights, "bias": self.bias}
        (folder / WEIGHTS).write_bytes(safetensors.numpy.save(arrays))
        (folder / INDEX).write_json({"classes": self.classes, "mean_square": self.mean_square})

    def term_numbers(self, words: Words) -> np.ndarray:
        return _numbers(self.terms, words)

    def predict(self, documents: Ragged) -> np.ndarray:
        counts = _counts(self.terms, Words.of(documents), documents)
        return decide(counts @ self.weights + self.bias)


def ensure_teacher(storage: Location, corpus: Corpus, fraction: float, concept: str) -> Location:
    """It learns only from rows that the model may learn from too."""
    cache = storage / TEACHERS / cache_key([corpus.fingerprint, float(fraction), concept])
    if not (folder := finished_folder(cache, INDEX)):
        logger.info("Fitting the teacher that scores each word for %s.", concept)
        rows, size = list[Row](), 0
        for shard, count in corpus.training_shards(fraction):
            own = [
                x for x in corpus.shard_records(shard)[:count] if x.labels or x.rating is not None
            ]
            rows += own
            if (size := size + sum(len(row.text) for row in own)) > MOST_BYTES:
                break
        teacher = WordTeacher.fit(concept, rows)
        teacher.write(folder := new_cache_folder(cache))
    return folder
