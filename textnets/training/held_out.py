"""Which texts a run learns from, and so which validation rows it may be scored on."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from textnets.corpus.learned import (
    LEARNED_FILE,
    LearnedTexts,
    check_left_out,
    warn_of_unknown_texts,
)
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.corpus.text_keys import text_key, text_keys
from textnets.features.fitting.shards import Mapper, map_here
from textnets.io.cache_folders import cache_key, finished_folder, new_cache_folder
from textnets.io.progress import progress_bar
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.models.provenance import ValidationFacts
from textnets.training.source_model import SourceModel

logger = logging.getLogger(__name__)

MOST_BYTES_HERE = 500_000_000  # These are hashed before workers would have started.


def _key_reader(corpus: Corpus, _device: str) -> Callable[[tuple[Shard, int]], np.ndarray]:
    return lambda item: text_keys(corpus.read(item[0])["text"][: item[1]].to_pylist())


def _training_keys(corpus: Corpus, fraction: float, mapper: Mapper) -> Iterator[np.ndarray]:
    shards = corpus.training_shards(fraction)
    if sum(shard.bytes for shard, _ in shards) <= MOST_BYTES_HERE:
        yield from map_here(partial(_key_reader, corpus), shards, 1)
        return
    with progress_bar("Noting the training texts", len(shards)) as update:
        for done, keys in enumerate(mapper(partial(_key_reader, corpus), shards, len(shards)), 1):
            update(done, f"{done} shards")
            yield keys


def ensure_learned_texts(
    storage: Location,
    corpus: Corpus,
    fraction: float,
    ancestors: Sequence[SourceModel],
    mapper: Mapper,
) -> Location:
    """The folder with the keys of the training split and of the ancestors' texts."""
    origins = [(own.name, own.model._provenance.learned_texts) for own in ancestors]
    cache = storage / "texts" / cache_key([corpus.fingerprint, fraction, origins])
    if cached := finished_folder(cache, LEARNED_FILE):
        return cached
    own = LearnedTexts.of(_training_keys(corpus, fraction, mapper))
    learned = LearnedTexts.union([own, *(ancestor.learned for ancestor in ancestors)])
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
        keys = text_keys(row.text for row in rows)
        is_learned = learned.contains(keys)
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
        )
        return cls(facts, frozenset(left_out))

    def may_score(self, text: str) -> bool:
        return not self.left_out or text_key(text) not in self.left_out

    def validation_texts(self, corpus: Corpus) -> Iterator[str]:
        return filter(self.may_score, (row.text for row in corpus.records("validation")))
