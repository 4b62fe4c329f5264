"""Texts as sentences, each with the units of a dictionary that fire in it, and its tone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from textnets.features.fitting.featurizers import count_commonest
from textnets.features.sentences import sentences_of
from textnets.features.text import tokens

SENTENCES_AT_ONCE = 8192  # Their units are dense until they are stored.
FOLDS, PENALTY, MOST_PHRASES = 5, 1.5, 200_000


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


def sentence_tones(
    sentences: Sentences, training: np.ndarray, ratings: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """`training` are the numbers of the texts that have those `ratings`, which are centred.

    A text's rating is modelled as the sum of its sentences' tones, over the root of their count.
    No tone comes from a regression that saw a rating of its own text's family.
    """
    options = {"tokenizer": tokens, "token_pattern": None, "ngram_range": (1, 2)}
    _, counts = count_commonest(sentences.texts, MOST_PHRASES, **options)
    x, owners = TfidfTransformer(sublinear_tf=True).fit_transform(counts), sentences.owners
    weights = sentences.counts[owners] ** -0.5, (owners, np.arange(len(owners)))
    by_text = (scipy.sparse.csr_matrix(weights, (len(sentences.counts), len(owners))) @ x)[training]
    fold_of, tones = np.full(len(sentences.counts), FOLDS), np.zeros(len(owners))
    fold_of[training] = families % FOLDS
    for fold in range(FOLDS + 1):  # The last one is the test part.
        fitted, scored = fold_of[training] != fold, fold_of[owners] == fold
        tones[scored] = x[scored] @ Ridge(PENALTY).fit(by_text[fitted], ratings[fitted]).coef_
    return tones
