"""A document as a sequence of token ids, and as weighted, hashed word and character n-grams."""

import zlib
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import FeatureColumns, Ragged
from textnets.features.text import cased_tokens

GAP, UNKNOWN, FIRST_WORD = 0, 1, 2  # token ids; a gap ends each document
BUCKETS = 2**23  # for each kind of n-gram
FIRST_PAIR, FIRST_CHARACTERS, ALL_BUCKETS = BUCKETS, 2 * BUCKETS, 3 * BUCKETS  # words start at 0
LONGEST_WORD = 40  # only this much of a word gives character n-grams
MOST_NGRAM_TOKENS = 20_000
# A text tends to name its subject first, so an n-gram near the start counts for more.
LEAD_BOOST, LEAD_TOKENS = 1.5, 20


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


def ngram_buckets(document: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The buckets of the words, the pairs of words, and the character n-grams in each word.

    With them comes the position of each one's token.
    """
    document = document[:MOST_NGRAM_TOKENS]
    singles = np.array([zlib.crc32(token.lower().encode()) for token in document], np.int64)
    pairs = (singles[:-1] * 1_000_003 + singles[1:]) >> 5
    characters, at = list(map(_character_buckets, document)), np.arange(len(document))
    buckets = [singles % BUCKETS, pairs % BUCKETS + FIRST_PAIR, *characters]
    positions = [at, at[:-1], at.repeat(list(map(len, characters)))]
    return np.concatenate(buckets, dtype=np.int32), np.concatenate(positions)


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

    def _ngrams(self, document: list[str]) -> tuple[np.ndarray, np.ndarray]:
        buckets, positions = ngram_buckets(document)
        found = self._columns[buckets].astype(np.int64) - 1
        # Sorted by column, then by position, so that each column's first entry is its earliest.
        columns, positions = np.divmod(
            np.sort((found * MOST_NGRAM_TOKENS + positions)[found >= 0]), MOST_NGRAM_TOKENS
        )
        first = np.flatnonzero(np.diff(columns, prepend=-1))
        column, count = columns[first], np.diff(first, append=len(columns))
        lead = 1 + LEAD_BOOST * np.exp(-positions[first] / LEAD_TOKENS)
        weight = (1 + np.log(count)) * lead * self.arrays["weights"][column]
        # Words and characters are separate components, so each gets unit length.
        for part in np.split(weight, [np.searchsorted(column, self.word_columns)]):
            part /= np.linalg.norm(part) or 1
        return column, weight

    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        ids, columns, weights = [], [], []
        for document in (cased_tokens(text, self.tokeniser) for text in texts):
            kept = map(str.lower, document[: self.settings.max_tokens])
            found = [self.index.get(token, UNKNOWN - FIRST_WORD) + FIRST_WORD for token in kept]
            ids.append(np.array([*found, GAP]))
            column, weight = self._ngrams(document)
            columns.append(column)
            weights.append(weight)
        return {
            "token": Ragged.of(ids, np.int32),
            "column": Ragged.of(columns, np.int32),
            "weight": Ragged.of(weights, np.float32),
        } | self.encoder_columns(texts)

    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        token, column = columns["token"], columns["column"]
        words_before = np.append(0, np.cumsum(column.values < self.word_columns))[column.offsets]
        bags = column.offsets.repeat(2)[:-1]
        bags[1::2] += np.diff(words_before)
        arrays = token.values, token.offsets, column.values, bags
        return (
            *(torch.from_numpy(array).long() for array in arrays),
            torch.from_numpy(columns["weight"].values),
            *self.encoder_tensors(columns),
        )
