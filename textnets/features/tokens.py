"""A document as a sequence of token ids, and as TF-IDF over hashed word and character n-grams."""

import zlib
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import Columns, Ragged
from textnets.features.text import tokens

GAP, UNKNOWN, FIRST_WORD = 0, 1, 2  # token ids; a gap ends each document
BUCKETS = 2**24  # word n-grams hash below this, and character n-grams from it up
LONGEST_WORD = 40  # only this much of a word gives character n-grams
MOST_NGRAM_TOKENS = 20_000


@lru_cache(maxsize=2**16)
def _character_buckets(token: str) -> np.ndarray:
    padded = f" {token[:LONGEST_WORD]} "
    grams = (padded[at : at + n] for n in range(2, 6) for at in range(len(padded) - n + 1))
    return np.array([zlib.crc32(gram.encode()) % BUCKETS + BUCKETS for gram in grams], np.int32)


def ngram_buckets(document: Sequence[str]) -> np.ndarray:
    """The buckets of the word 1- and 2-grams, and of the character 2- to 5-grams in each word."""
    document = document[:MOST_NGRAM_TOKENS]
    singles = np.array([zlib.crc32(token.encode()) for token in document], np.int64)
    pairs = (singles[:-1] * 1_000_003 + singles[1:]) >> 5
    of_words = (np.concatenate([singles, pairs]) % BUCKETS).astype(np.int32)
    return np.concatenate([of_words, *map(_character_buckets, document)])


class Tokens(Featurizer):
    """Arrays: the kept `buckets` in order, their `idf`, and optionally initial word `vectors`."""

    @cached_property
    def _columns(self) -> np.ndarray:
        """Each bucket's column plus one, so that zero means "not kept"."""
        columns = np.zeros(2 * BUCKETS, np.int32)
        columns[self.arrays["buckets"]] = np.arange(1, len(self.arrays["buckets"]) + 1)
        return columns

    @cached_property
    def _word_columns(self) -> int:
        return int(np.searchsorted(self.arrays["buckets"], BUCKETS))

    def _ngrams(self, document: list[str]) -> tuple[np.ndarray, np.ndarray]:
        found = self._columns[ngram_buckets(document)]
        column, count = np.unique(found[found > 0] - 1, return_counts=True)
        weight = (1 + np.log(count)) * self.arrays["idf"][column]
        # Words and characters are separate paths, so each gets unit length.
        for part in np.split(weight, [np.searchsorted(column, self._word_columns)]):
            part /= np.linalg.norm(part) or 1
        return column, weight

    def encode(self, texts: Sequence[str]) -> Columns:
        ids, columns, weights = [], [], []
        for document in map(tokens, texts):
            kept = document[: self.settings.max_tokens]
            found = [self.index.get(token, UNKNOWN - FIRST_WORD) + FIRST_WORD for token in kept]
            ids.append(np.array([*found, GAP]))
            column, weight = self._ngrams(document)
            columns.append(column)
            weights.append(weight)
        return {
            "token": Ragged.of(ids, np.int32),
            "column": Ragged.of(columns, np.int32),
            "weight": Ragged.of(weights, np.float32),
        }

    def tensors(self, columns: Columns) -> tuple[Tensor, ...]:
        token, column = columns["token"], columns["column"]
        words_before = np.append(0, np.cumsum(column.values < self._word_columns))[column.offsets]
        bags = column.offsets.repeat(2)[:-1]
        bags[1::2] += np.diff(words_before)
        arrays = token.values, token.offsets, column.values, bags
        return (
            *(torch.from_numpy(array).long() for array in arrays),
            torch.from_numpy(columns["weight"].values),
        )
