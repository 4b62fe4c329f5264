"""Fitting token-densenet's features: a vocabulary, and which n-grams count for how much."""

import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from textnets.data.vectors import read_vectors
from textnets.features.featurizer import FeatureSettings
from textnets.features.text import tokens
from textnets.features.tokens import (
    ALL_BUCKETS,
    FIRST_CHARACTERS,
    FIRST_PAIR,
    Tokens,
    column_table,
    ngram_buckets,
)
from textnets.storage import Location

MOST_TOKENS = 40_000
MOST_NGRAMS, MOST_NGRAM_WEIGHTS = 400_000, 12_000_000
PAIR_WEIGHT = 0.6  # pairs are rarer than words, so IDF alone would let them outweigh the words
PRIOR_DOCUMENTS = 2  # smooth each n-gram's classes towards those of the corpus


def _initial_vectors(
    settings: FeatureSettings, vocabulary: list[str], counts: Counter[str]
) -> tuple[np.ndarray, float]:
    """Standardised rows for the vocabulary, zero where the file has none; and the coverage."""
    assert settings.vectors
    known, vectors = read_vectors(Location.of(settings.vectors), settings.max_words)
    # Tokens are lower case. An exact match wins, and then the most common other spelling.
    index = {word.lower(): at for at, word in reversed(list(enumerate(known)))}
    index |= {word: at for at, word in enumerate(known)}
    rows = np.array([index.get(token, -1) for token in vocabulary], np.int64)
    chosen = (vectors[rows] - vectors.mean(0)) / (vectors.std() or 1) * (rows >= 0)[:, None]
    covered = sum(counts[token] for token in vocabulary if token in index)
    return chosen.astype(np.float32), covered / max(counts.total(), 1)


def _commonest_buckets(documents: Sequence[list[str]], limit: int) -> np.ndarray:
    frequency = np.zeros(ALL_BUCKETS, np.int32)
    for document in documents:
        frequency[ngram_buckets(document)[0]] += 1  # once, however often it occurs
    repeated = np.flatnonzero(frequency >= 2)
    common_first = repeated[np.argsort(-frequency[repeated], kind="stable")]
    characters = common_first[common_first >= FIRST_CHARACTERS][: limit // 4]
    of_words = common_first[common_first < FIRST_CHARACTERS][: limit - len(characters)]
    return np.sort(np.concatenate([of_words, characters])).astype(np.int32)


def _ngram_weights(
    documents: Sequence[list[str]], classes: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    """IDF, scaled gently by how far an n-gram's classes differ from the corpus's."""
    columns, prior = column_table(kept), np.bincount(classes) / len(classes)
    counts = np.zeros((len(prior), 1 + len(kept)), np.float32)
    for document, label in zip(documents, classes, strict=True):
        counts[label, columns[ngram_buckets(document)[0]]] += 1
    counts, frequency = counts[:, 1:], counts[:, 1:].sum(0)
    divergence = np.zeros(len(kept))
    for count, expected in zip(counts, prior, strict=True):
        share = (count + PRIOR_DOCUMENTS * expected) / (frequency + PRIOR_DOCUMENTS)
        divergence += share * np.log(share / expected)
    idf = np.log((1 + len(documents)) / (1 + frequency)) + 1
    is_pair = (kept >= FIRST_PAIR) & (kept < FIRST_CHARACTERS)
    return (idf * (divergence + 1e-3) ** 0.25 * np.where(is_pair, PAIR_WEIGHT, 1)).astype(
        np.float32
    )


def fit_tokens(settings: FeatureSettings, texts: list[str], labels: list[str | None]) -> Tokens:
    documents = [list(map(sys.intern, tokens(text))) for text in texts]
    counts = Counter(token for document in documents for token in document)
    vocabulary = [token for token, count in counts.most_common(MOST_TOKENS) if count >= 2]
    numbers = {label: at for at, label in enumerate(dict.fromkeys(labels))}
    classes = np.array([numbers[label] for label in labels])
    kept = _commonest_buckets(documents, min(MOST_NGRAMS, MOST_NGRAM_WEIGHTS // len(numbers)))
    arrays, coverage = {"buckets": kept, "weights": _ngram_weights(documents, classes, kept)}, None
    if settings.vectors:
        arrays["vectors"], coverage = _initial_vectors(settings, vocabulary, counts)
    return Tokens(settings, vocabulary, arrays, coverage)
