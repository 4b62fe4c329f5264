"""Texts as sentences, each with the units of a dictionary that fire in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from textnets.features.sentences import sentences_of

SENTENCES_AT_ONCE = 8192  # Their units are dense until they are stored.


@dataclass(frozen=True)
class Sentences:
    texts: list[str]
    counts: np.ndarray  # of sentences, for each whole text
    units: scipy.sparse.csc_matrix  # (sentences, units)

    @classmethod
    def read(cls, units_of: Callable[[list[str]], np.ndarray], texts: Sequence[str]) -> "Sentences":
        each = list(map(sentences_of, texts))
        sentences = [sentence for own in each for sentence in own]
        starts = range(0, max(len(sentences), 1), SENTENCES_AT_ONCE)
        parts = (units_of(sentences[at : at + SENTENCES_AT_ONCE]) for at in starts)
        units = scipy.sparse.vstack(list(map(scipy.sparse.csr_matrix, parts)), "csc")
        return cls(sentences, np.array(list(map(len, each)), int), units)

    @classmethod
    def join(cls, parts: Sequence["Sentences"]) -> "Sentences":
        return cls(
            [text for part in parts for text in part.texts],
            np.concatenate([part.counts for part in parts]),
            scipy.sparse.vstack([part.units for part in parts], "csc"),
        )

    @cached_property
    def owners(self) -> np.ndarray:
        """The number of each sentence's text."""
        return np.arange(len(self.counts)).repeat(self.counts)

    @cached_property
    def by_row(self) -> scipy.sparse.csr_matrix:
        return self.units.tocsr()

    def firings(self, unit: int) -> tuple[np.ndarray, np.ndarray]:
        """The sentences in which the unit fires, and how strongly."""
        span = slice(*self.units.indptr[unit : unit + 2])
        return self.units.indices[span], self.units.data[span]

    def texts_with(self, sentences: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners[sentences], minlength=len(self.counts)) > 0
