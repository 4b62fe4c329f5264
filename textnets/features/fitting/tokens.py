"""Fitting token-densenet's features: a vocabulary, and which n-grams count for how much."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from textnets.features.featurizer import FeatureSettings, Featurizer, StaticVectors
from textnets.features.fitting.vectors import read_vectors
from textnets.features.fitting.vocabulary import (
    LEAST_WORD_COUNT,
    common_words,
    static_vocabulary,
    words_and_pieces,
)
from textnets.features.ngrams import (
    ALL_BUCKETS,
    BATCH_CHARS,
    FIRST_CHARACTERS,
    FIRST_PAIR,
    TokenBatch,
)
from textnets.features.ragged import Ragged
from textnets.features.text import LATEST_TOKENISER, batches_by_size, cased_tokens
from textnets.features.tokens import Tokens, column_table
from textnets.io.storage import Location

MOST_NGRAM_WEIGHTS = 12_000_000
PAIR_WEIGHT = 0.6  # pairs are rarer than words, so IDF alone would let them outweigh the words
PRIOR_DOCUMENTS = 2  # smooth each n-gram's classes towards those of the corpus
EVIDENCE_SCALE = 0.1  # makes naive Bayes's scores about as large as the trained components'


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


def _commonest_buckets(frequency: np.ndarray, limit: int) -> np.ndarray:
    """All of them if they fit, since a short text may have little else than its rare n-grams."""
    if np.count_nonzero(frequency) <= limit:
        return np.flatnonzero(frequency).astype(np.int32)
    repeated = np.flatnonzero(frequency >= 2)
    common_first = repeated[np.argsort(-frequency[repeated], kind="stable")]
    characters = common_first[common_first >= FIRST_CHARACTERS][: limit // 4]
    of_words = common_first[common_first < FIRST_CHARACTERS][: limit - len(characters)]
    return np.sort(np.concatenate([of_words, characters])).astype(np.int32)


def _ngram_arrays(
    by_class: Sequence[list[int]], documents: Ragged, limit: int
) -> dict[str, np.ndarray]:
    """`documents` are each text's buckets, and `by_class` the numbers of each class's texts."""
    frequency = np.zeros(ALL_BUCKETS, np.int32)
    for number in range(len(documents)):
        frequency[documents[number]] += 1
    kept = _commonest_buckets(frequency, min(limit, MOST_NGRAM_WEIGHTS // len(by_class)))
    columns, counts = column_table(kept), np.zeros((len(by_class), 1 + len(kept)), np.float32)
    for count, of_class in zip(counts, by_class, strict=True):
        for number in of_class:
            count[columns[documents[number]]] += 1
    counts, frequency = counts[:, 1:], frequency[kept].astype(np.float32)

    sizes = np.maximum([len(of_class) for of_class in by_class], 1)  # the sample may lack a class
    shares = sizes / (len(documents) + sum(not of_class for of_class in by_class))
    divergence, evidence = np.zeros(len(kept)), np.zeros((len(kept), len(by_class)), np.float16)
    for number, (count, expected) in enumerate(zip(counts, shares, strict=True)):
        share = (count + PRIOR_DOCUMENTS * expected) / (frequency + PRIOR_DOCUMENTS)
        log_ratio = np.log(share / expected)
        # The last two terms cancel over the classes, unless texts have several labels or none.
        divergence += share * log_ratio - share + expected
        evidence[:, number] = EVIDENCE_SCALE * log_ratio

    # IDF, scaled gently by how far an n-gram's classes differ from the corpus's.
    idf = np.log((1 + len(documents)) / (1 + frequency)) + 1
    is_pair = (kept >= FIRST_PAIR) & (kept < FIRST_CHARACTERS)
    weights = idf * (divergence + 1e-3) ** 0.25 * np.where(is_pair, PAIR_WEIGHT, 1)
    return {"buckets": kept, "weights": weights.astype(np.float32), "evidence": evidence}


def _after_parent(
    parent: Featurizer, counts: Counter[str]
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Returns the parent's vocabulary with the new words, and the arrays that follow its order."""
    if static := parent.static_vectors:
        return static_vocabulary(static, counts, int(parent.arrays["learned_tokens"][0]))
    new = [word for word in common_words(counts, LEAST_WORD_COUNT) if word not in parent.index]
    if (vectors := parent.arrays.get("vectors")) is None:
        return parent.vocabulary + new, {}
    return parent.vocabulary + new, {"vectors": np.pad(vectors, ((0, len(new)), (0, 0)))}


def fit_tokens(
    settings: FeatureSettings,
    rows: Iterable[tuple[str, Sequence[str]]],
    classes: Sequence[str],
    parent: Featurizer | None = None,
    static: StaticVectors | None = None,
) -> Tokens:
    """`rows` are texts with their labels, and `classes` are in the order of the model's scores.

    A parent's words keep their places, and the new classes' words follow them.
    """
    tokeniser = parent.tokeniser if parent else LATEST_TOKENISER
    counts: Counter[str] = Counter()
    by_class: dict[str, list[int]] = {name: [] for name in classes}
    texts: list[str] = []
    for text, labels in rows:
        for label in labels:
            by_class[label].append(len(texts))
        texts.append(text)
    buckets, lengths = array("i"), [0]  # one block, which goes back to the system afterwards
    for some in batches_by_size(texts, BATCH_CHARS):
        batch = TokenBatch.of([cased_tokens(text, tokeniser) for text in some])
        for word, count in zip(batch.lower_case, np.bincount(batch.spelling).tolist(), strict=True):
            counts[word] += count
        own = batch.buckets()
        buckets.frombytes(own.values.tobytes())
        lengths += own.lengths.tolist()
    documents = Ragged(np.frombuffer(buckets, np.int32), np.cumsum(lengths))
    arrays = _ngram_arrays(list(by_class.values()), documents, settings.max_ngrams)
    if parent:
        vocabulary, by_token = _after_parent(parent, counts)
        arrays = parent.arrays | by_token | arrays
        return Tokens(settings, vocabulary, arrays, parent.coverage, tokeniser)
    if static:
        vocabulary, by_token = static_vocabulary(static, counts)
        return Tokens(settings, vocabulary, arrays | by_token)
    if settings.vectors:
        vocabulary = common_words(counts, 2)
        arrays["vectors"], coverage = _initial_vectors(settings, vocabulary, counts)
        return Tokens(settings, vocabulary, arrays, coverage)
    return Tokens(settings, words_and_pieces(counts), arrays)
