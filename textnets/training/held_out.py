"""Which texts a run learns from, and so which validation rows it may be scored on."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from textnets.bundle import Model, learned_texts
from textnets.corpus.copies import effective_count, families_of, find_learned, signatures_of
from textnets.corpus.learned import (
    LEARNED_FILE,
    MOST_SKETCHES,
    LearnedTexts,
    check_left_out,
    warn_of_unknown_texts,
)
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.corpus.sketches import sketches_of
from textnets.corpus.text_keys import text_key, text_keys
from textnets.features.fitting.shards import Mapper
from textnets.io.progress import progress_bar
from textnets.io.rows import Row
from textnets.io.storage import Location, cache_key, finished_folder, new_cache_folder
from textnets.models.provenance import ValidationFacts

logger = logging.getLogger(__name__)

HASHED_BYTES_PER_SECOND = 30e6
Hashes = tuple[np.ndarray, np.ndarray]  # some texts' keys and their sketches


def _hash_reader(
    corpus: Corpus, labelled_only: bool, _device: str
) -> Callable[[tuple[Shard, int, bool]], Hashes]:
    def read(item: tuple[Shard, int, bool]) -> Hashes:
        shard, count, needs_sketches = item
        rows = corpus.shard_records(shard)[:count]
        texts = [row.text for row in rows if not labelled_only or row.labels is not None]
        return text_keys(texts), sketches_of(texts if needs_sketches else [])

    return read


def _training_hashes(
    corpus: Corpus, fraction: float, labelled_only: bool, mapper: Mapper
) -> Iterator[Hashes]:
    shards, start = corpus.training_shards(fraction), partial(_hash_reader, corpus, labelled_only)
    rows_before = np.cumsum([0, *(rows for _, rows in shards)])
    items = [(*own, rows_before[at] < MOST_SKETCHES) for at, own in enumerate(shards)]
    seconds = sum(shard.bytes for shard, _ in shards) / HASHED_BYTES_PER_SECOND
    with progress_bar("Noting the training texts", len(items)) as update:
        results = mapper(start, items, len(items), core_seconds=seconds, gpus=0)
        for done, hashes in enumerate(results, 1):
            update(done, f"{done} shards")
            yield hashes


def ensure_learned_texts(
    storage: Location,
    corpus: Corpus,
    fraction: float,
    labelled_only: bool,
    ancestors: Sequence[Model],
    mapper: Mapper,
) -> Location:
    """Returns the folder with the hashes of the training texts and of the ancestors' texts."""

    def cache_for(origins: Sequence[object]) -> Location:
        return storage / "texts" / cache_key([corpus.fingerprint, fraction, labelled_only, origins])

    cache = cache_for([(own.name, own.provenance.learned_texts) for own in ancestors])
    if cached := finished_folder(cache, LEARNED_FILE):
        return cached
    if alone := finished_folder(cache_for([]), LEARNED_FILE):  # as its source's run has left it
        own = read_learned_texts(alone)
    else:
        own = LearnedTexts.of(_training_hashes(corpus, fraction, labelled_only, mapper))
    learned = LearnedTexts.union([own, *(learned_texts(ancestor) for ancestor in ancestors)])
    folder = new_cache_folder(cache)
    (folder / LEARNED_FILE).write_bytes(learned.to_bytes())
    return folder


@lru_cache(maxsize=1)  # Every trial of a sweep asks, and the file may be large.
def read_learned_texts(folder: Location) -> LearnedTexts:
    return LearnedTexts.from_bytes((folder / LEARNED_FILE).read_bytes())


@dataclass(frozen=True)
class HeldOut:
    """Small enough to send to every worker."""

    facts: ValidationFacts
    left_out: frozenset[int]  # the keys of the validation rows that must not be scored
    labels_were_seen: bool = True  # or else only a model without labels has read those rows

    @classmethod
    def of(
        cls, corpus: Corpus, rows: Sequence[Row], learned: LearnedTexts, folds: int
    ) -> "HeldOut":
        """Refuses if too few of `rows` are new to the model."""
        signatures = signatures_of(rows)
        keys = np.array([own.key for own in signatures], np.int64)
        # Rows are left out by their key, which a text shares with its other spellings.
        is_learned = np.isin(keys, keys[find_learned(signatures, learned)])
        left_out, count = sorted(set(keys[is_learned].tolist())), int(is_learned.sum())
        check_left_out(
            count,
            len(rows),
            "rows to cross-validate on" if folds else "validation rows",
            "Add new texts, name others with `prepare --validation FILE`, or start from no such "
            "model",
        )
        warn_of_unknown_texts(learned)
        answers = Counter(
            tuple(row.labels or ()) for row, out in zip(rows, is_learned, strict=True) if not out
        )
        facts = ValidationFacts(
            corpus.fingerprint + (f" without {cache_key(left_out)}" if left_out else ""),
            folds,
            rows=len(rows) - count,
            left_out=count,
            unknown_texts_of=learned.unknown,
            majority_accuracy=max(answers.values(), default=0) / max(answers.total(), 1),
            effective_rows=effective_count(families_of(signatures)[~is_learned]),
        )
        return cls(facts, frozenset(left_out))

    def may_score(self, text: str) -> bool:
        return not self.left_out or text_key(text) not in self.left_out

    def validation_texts(self, corpus: Corpus) -> Iterator[str]:
        return filter(self.may_score, (row.text for row in corpus.records("validation")))
