"""A document as a sequence of token ids, and as weighted, hashed word and character n-grams."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.features.ngrams import (
    ALL_BUCKETS,
    BATCH_CHARS,
    FIRST_CHARACTERS,
    MOST_NGRAM_TOKENS,
    TokenBatch,
)
from textnets.features.pieces import continues_word, pieces_of
from textnets.features.ragged import FeatureColumns, Ragged
from textnets.features.text import batches_by_size, cased_tokens, token_spans

GAP, UNKNOWN, FIRST_WORD = 0, 1, 2  # token ids; a gap ends each document
# A text tends to name its subject first, so an n-gram near the start counts for more.
LEAD_BOOST, LEAD_TOKENS = 1.5, 20
_LEAD = 1 + LEAD_BOOST * np.exp(-np.arange(MOST_NGRAM_TOKENS) / LEAD_TOKENS)
COLUMN_BITS, POSITION_BITS = ALL_BUCKETS.bit_length(), MOST_NGRAM_TOKENS.bit_length()


def column_table(kept: np.ndarray) -> np.ndarray:
    """Each bucket's place in `kept`, plus one, so that zero means "not kept"."""
    columns = np.zeros(ALL_BUCKETS, np.int32)
    columns[kept] = np.arange(1, len(kept) + 1)
    return columns


class Tokens(Featurizer):
    """Arrays: the kept `buckets` in order, their `weights`, the `evidence` that each gives for
    each class, and optionally either initial `vectors` or fixed `static_vectors`. With the latter,
    only the first `learned_tokens` of the vocabulary occur often enough to be adjusted."""

    @property
    def learned_tokens(self) -> int:
        return int(self.arrays.get("learned_tokens", [len(self.vocabulary)])[0])

    @cached_property
    def _has_pieces(self) -> bool:
        return any(map(continues_word, self.vocabulary))

    @cached_property
    def _columns(self) -> np.ndarray:
        return column_table(self.arrays["buckets"])

    @cached_property
    def word_columns(self) -> int:
        return int(np.searchsorted(self.arrays["buckets"], FIRST_CHARACTERS))

    def _spelled(self, words: list[str]) -> Ragged:
        """Each word's token ids: its own, those of its pieces, or else UNKNOWN."""
        index, unknown = self.index, UNKNOWN - FIRST_WORD
        whole = np.array([index.get(word, unknown) for word in words], np.int32)
        lacking = np.flatnonzero((whole == unknown) & self._has_pieces)
        split = [[index[x] for x in pieces_of(words[at], index)] or [unknown] for at in lacking]
        lengths = np.ones(len(words), np.int64)
        lengths[lacking] = list(map(len, split))
        places = whole.repeat(lengths)
        places[(places == unknown) & self._has_pieces] = list(chain.from_iterable(split))
        return Ragged(places + FIRST_WORD, np.append(0, lengths.cumsum()))

    def words_in(self, text: str) -> tuple[str, np.ndarray, Ragged]:
        """Returns the text as it is read, and the span and token ids of each word that is read."""
        text, spans = token_spans(text, self.tokeniser)
        spans = spans[: self.settings.max_tokens]
        ids = self._spelled([text[start:end].lower() for start, end in spans])
        return text, np.array(spans, int).reshape(-1, 2), ids

    def _token_ids(self, batch: TokenBatch) -> Ragged:
        kept = batch.position < self.settings.max_tokens
        ids = self._spelled(batch.lower_case).take(batch.spelling[kept])
        offsets = ids.offsets[batch.offsets(batch.document[kept])]
        return Ragged(np.insert(ids.values, offsets[1:], GAP), offsets + np.arange(len(offsets)))

    def _occurrences(self, batch: TokenBatch) -> np.ndarray:
        """A number for each n-gram that is kept. Its bits are document, column and position."""
        if not len(self.arrays["buckets"]):
            return np.zeros(0, np.int64)
        columns, tokens = batch.ngrams(self._columns.take)
        places = (batch.document << COLUMN_BITS + POSITION_BITS) + batch.position
        return (places[tokens] + ((columns - 1).astype(np.int64) << POSITION_BITS))[columns > 0]

    def _ngrams(self, batch: TokenBatch) -> FeatureColumns:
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
            batch = TokenBatch.of([cased_tokens(text, self.tokeniser) for text in some])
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
