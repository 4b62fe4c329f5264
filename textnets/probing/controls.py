"""The sceptic's questions: is it luck, is it just the words, and is the unit special?"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from statistics import fmean
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from textnets.corpus.framing import PREFIX
from textnets.corpus.splitting import TEST, TRAIN, VALIDATION
from textnets.features.fitting.featurizers import count_commonest
from textnets.features.ragged import Ragged, byte_rows
from textnets.features.text import tokens
from textnets.models.probeable import Features
from textnets.probing.concepts import Target
from textnets.probing.documents import Document
from textnets.probing.results import LabelCurvePoint, PermutedControl, Scores, UnitCurvePoint
from textnets.probing.rows import ProbeRows
from textnets.probing.scoring import Scorer, auroc
from textnets.probing.search import Problem, Search, logistic, mean_gaps, part_of, problems_of

PERMUTATIONS = 199
REPEATS = 3
LABEL_COUNTS = (10, 30, 100, 300, 1000, 3000)
NGRAM_STRENGTH = 10.0
CONTEXT_BYTES, CONTEXT_BITS = 6, 16


class Ngrams:
    """The text's surface as features: a document's word n-grams, or the bytes up to a byte."""

    def __init__(self, documents: Sequence[Document], rows: ProbeRows) -> None:
        self.words: TfidfVectorizer | None = None
        if rows.byte is None:
            options = {"tokenizer": tokens, "token_pattern": None, "ngram_range": (1, 2)}
            training = [d.raw for d in documents if d.split == TRAIN]
            vocabulary, counts = count_commonest(training, 50_000, **options)
            self.words = TfidfVectorizer(vocabulary=vocabulary, sublinear_tf=True, **options)
            self.words.idf_ = TfidfTransformer().fit(counts).idf_
            self.matrix = self.words.transform([d.raw for d in documents])
        else:
            framed = byte_rows(document.framed for document in documents)
            self.matrix = _contexts(framed, rows.document, rows.byte + len(PREFIX))

    def of_texts(self, texts: list[str]) -> tuple[Any, np.ndarray]:
        """One row for each text, or for each of their bytes; and the text that each row is of."""
        if self.words:
            return self.words.transform(texts), np.arange(len(texts))
        encoded = byte_rows(text.encode() or b" " for text in texts)
        owners = np.arange(len(texts)).repeat(encoded.lengths)
        return _contexts(encoded, owners, np.arange(len(owners)) - encoded.offsets[owners]), owners


def _contexts(texts: Ragged, owners: np.ndarray, positions: np.ndarray) -> Any:
    """For each place in a text, the hashes of the 1, 2, ... bytes that end there."""
    key, columns = np.zeros(len(owners), np.uint64), []
    for back in range(CONTEXT_BYTES):
        byte = texts.values[texts.offsets[owners] + np.maximum(positions - back, 0)]
        key = (key + byte + 1) * np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
        columns.append((key >> 64 - CONTEXT_BITS).astype(np.int32))
    flat = np.stack(columns, 1).ravel()
    return scipy.sparse.csr_matrix(
        (np.full(len(flat), CONTEXT_BYTES**-0.5), flat, np.arange(0, len(flat) + 1, CONTEXT_BYTES)),
        (len(owners), 2**CONTEXT_BITS),
    )


def permuted_labels(
    features: Features, target: Target, random: np.random.Generator
) -> PermutedControl:
    """The best test AUROC that a search of every site finds in meaningless labels.

    Positions' labels are rotated instead of shuffled, which keeps the runs that neighbours share.
    """

    def permutations(y: np.ndarray) -> np.ndarray:
        if target.per_position:
            shifts = random.integers(len(y) // 10, len(y) - len(y) // 10, PERMUTATIONS)
            return np.stack([np.roll(y, shift) for shift in shifts])
        return random.permuted(np.tile(y, (PERMUTATIONS, 1)), axis=1)

    labels = [permutations(target.y[part_of(target, split)]) for split in (TRAIN, VALIDATION, TEST)]
    # For one unit and for all, in each permutation: the best site's rank, and its test scores.
    best = np.full((2, PERMUTATIONS), -np.inf)
    scores = np.zeros((2, *labels[TEST].shape), np.float32)
    for _, problem in problems_of(features, target):
        gaps = mean_gaps(problem.x[TRAIN], labels[TRAIN])
        units = np.abs(gaps).argmax(1)
        chosen = gaps[np.arange(PERMUTATIONS), units]
        alone = problem.x[TEST][:, units]
        alone = (alone.toarray() if scipy.sparse.issparse(alone) else alone) * np.sign(chosen)
        together = gaps @ problem.x[VALIDATION].T
        ranks = np.stack([np.abs(chosen), list(map(auroc, together, labels[VALIDATION]))])
        better = ranks > best
        best[better], scores[better] = (
            ranks[better],
            np.stack([alone.T, gaps @ problem.x[TEST].T])[better],
        )
    single, combined = (
        [float(auroc(*pair)) for pair in zip(s, labels[TEST], strict=True)] for s in scores
    )
    return PermutedControl(PERMUTATIONS, len(features), fmean(single), max(*single, *combined))


def _averaged(scores: Iterable[Scores]) -> Scores:
    return Scores(*map(fmean, zip(*map(astuple, scores), strict=True)))


def unit_curve(search: Search, scorer: Scorer, random: np.random.Generator) -> list[UnitCurvePoint]:
    """For k = 1, 2, 4, ...: the best k units, k random ones, and all but the best k."""

    def scores(units: Any) -> Scores:
        return scorer.points(search.problem.only(units).fit().test_margins)

    width = len(search.order)
    return [
        UnitCurvePoint(
            k,
            best=scorer.points(search.top(k).test_margins),
            random=_averaged(
                scores(random.choice(width, k, replace=False)) for _ in range(REPEATS)
            ),
            without_best=scores(search.order[k:]) if k in (1, 8) and k < width else None,
        )
        for k in (2**power for power in range(7) if 2**power < max(width, 2))
    ]


def label_curve(
    units: Problem, ngrams: Problem, scorer: Scorer, random: np.random.Generator
) -> list[LabelCurvePoint]:
    """Scores against the number of labels. The best unit is chosen from those labels alone."""
    y = units.y[TRAIN]

    def margins(problem: Problem, rows: np.ndarray, strength: float) -> np.ndarray:
        return logistic(problem.x[TRAIN][rows], y[rows], strength).decision_function(
            problem.x[TEST]
        )

    def trial(count: int) -> tuple[Scores, Scores, Scores]:
        order = random.permutation(len(y))
        one_of_each = [order[y[order] == side][0] for side in (0, 1)]
        rows = np.array(list(dict.fromkeys([*one_of_each, *order[:count]]))[:count])
        unit = np.abs(mean_gaps(units.x[TRAIN][rows], y[rows])).argmax()
        seen = np.unique(ngrams.x[TRAIN][rows].indices)  # the other columns would only cost time
        return (
            scorer.points(margins(units, rows, 0.1)),
            scorer.points(margins(units.only([unit]), rows, 1.0)),
            scorer.points(margins(ngrams.only(np.union1d(seen, 0)), rows, NGRAM_STRENGTH)),
        )

    curve = []
    for count in (count for count in LABEL_COUNTS if count <= len(y)):
        trials = [trial(count) for _ in range(REPEATS)]
        curve.append(LabelCurvePoint(count, *map(_averaged, zip(*trials, strict=True))))
    return curve
