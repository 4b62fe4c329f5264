"""A document as a sequence of token ids, and as weighted, hashed word and character n-grams."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import FeatureColumns, Ragged
from textnets.features.text import batches_by_size, cased_tokens

GAP, UNKNOWN, FIRST_WORD = 0, 1, 2  # token ids; a gap ends each document
BUCKETS = 2**23  # for each kind of n-gram
FIRST_PAIR, FIRST_CHARACTERS, ALL_BUCKETS = BUCKETS, 2 * BUCKETS, 3 * BUCKETS  # words start at 0
LONGEST_WORD = 40  # only this much of a word gives character n-grams
MOST_NGRAM_TOKENS = 20_000
# A text tends to name its subject first, so an n-gram near the start counts for more.
LEAD_BOOST, LEAD_TOKENS = 1.5, 20
_LEAD = 1 + LEAD_BOOST * np.exp(-np.arange(MOST_NGRAM_TOKENS) / LEAD_TOKENS)
COLUMN_BITS, POSITION_BITS = ALL_BUCKETS.bit_length(), MOST_NGRAM_TOKENS.bit_length()
BATCH_CHARS = 16_000  # A batch's arrays then stay in a core's cache.


def _gram_hashes(word: str, longest: int, seed: int) -> list[int]:
    padded = f" {word[:LONGEST_WORD]} "
    return [
        zlib.crc32(padded[at : at + n].encode(), seed)
        for n in range(2, longest + 1)
        for at in range(len(padded) - n + 1)
    ]


@lru_cache(maxsize=2**16)
def _character_buckets(token: str) -> np.ndarray:
    hashes = _gram_hashes(token.lower(), longest=5, seed=0)
    # A first capital may only start a sentence. A later one marks a name, an acronym or a shout.
    if token[1:] != token[1:].lower():
        hashes += _gram_hashes(token, longest=4, seed=1)
    return (np.array(hashes) % BUCKETS + FIRST_CHARACTERS).astype(np.int32)


def _word_hashes(words: Iterable[str]) -> np.ndarray:
    return np.array([zlib.crc32(word.encode()) for word in words], np.int64)


def _pair_buckets(hashes: np.ndarray) -> np.ndarray:
    return ((hashes[:-1] * 1_000_003 + hashes[1:]) >> 5) % BUCKETS + FIRST_PAIR


def ngram_buckets(document: Sequence[str]) -> np.ndarray:
    """The buckets of the words, the pairs of words, and the character n-grams in each word."""
    document = document[:MOST_NGRAM_TOKENS]
    hashes = _word_hashes(map(str.lower, document))
    buckets = [hashes % BUCKETS, _pair_buckets(hashes), *map(_character_buckets, document)]
    return np.concatenate(buckets, dtype=np.int32)


@dataclass(frozen=True)
class _Batch:
    """Documents end to end. What depends on a token alone is computed once for each spelling."""

    spellings: list[str]
    lower_case: list[str]
    documents: int
    # These three have an entry for each token.
    spelling: np.ndarray
    document: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[list[str]]) -> "_Batch":
        numbers: dict[str, int] = {}
        spelling = [numbers.setdefault(token, len(numbers)) for own in documents for token in own]
        lengths = np.array(list(map(len, documents)), np.int64)
        document = np.arange(len(documents)).repeat(lengths)
        position = np.arange(len(document)) - (lengths.cumsum() - lengths)[document]
        lower_case = list(map(str.lower, numbers))
        return cls(
            [*numbers], lower_case, len(documents), np.array(spelling, np.int64), document, position
        )

    def offsets(self, document: np.ndarray) -> np.ndarray:
        """Where each document begins, among entries that are sorted by `document`."""
        return np.searchsorted(document, np.arange(self.documents + 1))


def column_table(kept: np.ndarray) -> np.ndarray:
    """Each bucket's place in `kept`, plus one, so that zero means "not kept"."""
    columns = np.zeros(ALL_BUCKETS, np.int32)
    columns[kept] = np.arange(1, len(kept) + 1)
    return columns


class Tokens(Featurizer):
    """Arrays: the kept `buckets` in order, their `weights`, the `evidence` that each gives for
    each class, and optionally initial `vectors`."""

    @cached_property
    def _columns(self) -> np.ndarray:
        return column_table(self.arrays["buckets"])

    @cached_property
    def word_columns(self) -> int:
        return int(np.searchsorted(self.arrays["buckets"], FIRST_CHARACTERS))

    def _token_ids(self, batch: _Batch) -> Ragged:
        known = [self.index.get(word, UNKNOWN - FIRST_WORD) for word in batch.lower_case]
        kept = batch.position < self.settings.max_tokens
        ids = np.array(known, np.int32)[batch.spelling[kept]] + FIRST_WORD
        offsets = batch.offsets(batch.document[kept])
        return Ragged(np.insert(ids, offsets[1:], GAP), offsets + np.arange(len(offsets)))

    def _occurrences(self, batch: _Batch) -> np.ndarray:
        """A number for each n-gram that is kept. Its bits are document, column and position."""
        read = batch.position < MOST_NGRAM_TOKENS
        spelling, position = batch.spelling[read], batch.position[read]
        place = (batch.document[read] << COLUMN_BITS + POSITION_BITS) + position
        hashes = _word_hashes(batch.lower_case)
        characters = Ragged.of(list(map(_character_buckets, batch.spellings)), np.int32)
        characters = Ragged(self._columns[characters.values], characters.offsets).take(spelling)
        pairs = self._columns[_pair_buckets(hashes[spelling])] * (position[1:] > 0)
        columns = np.concatenate(
            [self._columns[hashes % BUCKETS][spelling], pairs, characters.values]
        )
        places = np.concatenate([place, place[:-1], place.repeat(characters.lengths)])
        return (places + ((columns - 1).astype(np.int64) << POSITION_BITS))[columns > 0]

    def _ngrams(self, batch: _Batch) -> FeatureColumns:
        # After sorting, the first entry of each document's column is its earliest.
        occurrences = np.sort(self._occurrences(batch))
        first = np.flatnonzero(np.diff(occurrences >> POSITION_BITS, prepend=-1))
        count, earliest = np.diff(first, append=len(occurrences)), occurrences[first]
        document = earliest >> COLUMN_BITS + POSITION_BITS
        column = (earliest >> POSITION_BITS) & (2**COLUMN_BITS - 1)
        for_count = 1 + np.log(np.arange(1, count.max(initial=0) + 1))
        lead = _LEAD[earliest & (2**POSITION_BITS - 1)]
        weight = for_count[count - 1] * lead * self.arrays["weights"][column]
        # Words and characters are separate components, so each gets unit length.
        part = 2 * document + (column >= self.word_columns)
        norms = np.sqrt(np.bincount(part, weight * weight))
        weight /= np.where(norms > 0, norms, 1)[part]
        offsets = batch.offsets(document)
        return {
            "column": Ragged(column.astype(np.int32), offsets),
            "weight": Ragged(weight.astype(np.float32), offsets),
        }

    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        parts = []
        for some in batches_by_size(texts, BATCH_CHARS) or [[]]:
            batch = _Batch.of([cased_tokens(text, self.tokeniser) for text in some])
            parts.append({"token": self._token_ids(batch)} | self._ngrams(batch))
        joined = {name: Ragged.join([part[name] for part in parts]) for name in parts[0]}
        return joined | self.encoder_columns(texts)

    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        token, column = columns["token"], columns["column"]
        words_before = np.flatnonzero(column.values < self.word_columns).searchsorted(
            column.offsets
        )
        bags = column.offsets.repeat(2)[:-1]
        bags[1::2] += np.diff(words_before)
        arrays = token.values, token.offsets, column.values, bags
        return (
            *(torch.from_numpy(array).long() for array in arrays),
            torch.from_numpy(columns["weight"].values),
            *self.encoder_tensors(columns),
        )
