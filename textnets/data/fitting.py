"""Fitting a featurizer on the training split."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from textnets.data.corpus import Corpus
from textnets.data.vectors import read_vectors, train_vectors
from textnets.errors import UserError
from textnets.features.document_vectors import MeanVectors, Tfidf
from textnets.features.featurizer import FeatureSettings, Featurizer
from textnets.features.text import terms, tokens, words
from textnets.features.tokens import BUCKETS, Tokens, ngram_buckets
from textnets.storage import Location

MOST_TOKENS = 40_000
MOST_NGRAMS, MOST_NGRAM_WEIGHTS = 400_000, 12_000_000


def fitting_sample(corpus: Corpus, fraction: float, limit: int) -> Iterator[str]:
    """The start of the shuffled training split, so that memory does not grow with the corpus."""
    for shard, rows in corpus.training_shards(fraction):
        for text in corpus.read(shard)["text"][:rows].to_pylist():
            yield text
            if (limit := limit - len(text.encode())) <= 0:
                return


def fit_tfidf(settings: FeatureSettings, texts: list[str]) -> Tfidf:
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(
        analyzer=terms,
        max_features=settings.max_features,
        max_df=settings.max_df,
        sublinear_tf=True,
    )
    try:
        matrix = vectorizer.fit_transform(texts)
    except ValueError as error:
        raise UserError(
            f"TF-IDF found no words to keep in {len(texts)} training texts ({error}). "
            "Use more text, or raise features.max_df."
        ) from error
    idf = vectorizer.idf_
    if settings.formula == "thesis":
        idf = np.log(len(texts) / (1 + matrix.getnnz(axis=0)))
    return Tfidf(settings, vectorizer.get_feature_names_out().tolist(), {"idf": idf})


def fit_mean_vectors(settings: FeatureSettings, texts: list[str]) -> MeanVectors:
    if settings.vectors:
        vocabulary, vectors = read_vectors(Location.of(settings.vectors), settings.max_words)
    else:
        documents = [[sys.intern(word) for word in words(text.lower())] for text in texts]
        vocabulary, vectors = train_vectors(documents, 300, settings.max_words)
    featurizer = MeanVectors(settings, vocabulary, {"vectors": vectors})
    counts = Counter(word for text in texts for word in words(text))
    found = sum(count for word, count in counts.items() if featurizer.find(word) is not None)
    featurizer.coverage = found / max(counts.total(), 1)
    return featurizer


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


def _fit_ngrams(documents: Iterable[list[str]], limit: int) -> dict[str, np.ndarray]:
    frequency, total = np.zeros(2 * BUCKETS, np.int32), 0
    for document in documents:
        frequency[ngram_buckets(document)] += 1  # once, however often it occurs
        total += 1
    repeated = np.flatnonzero(frequency >= 2)
    common_first = repeated[np.argsort(-frequency[repeated], kind="stable")]
    characters = common_first[common_first >= BUCKETS][: limit // 4]
    of_words = common_first[common_first < BUCKETS][: limit - len(characters)]
    kept = np.sort(np.concatenate([of_words, characters]))
    idf = np.log((1 + total) / (1 + frequency[kept])) + 1
    return {"buckets": kept.astype(np.int32), "idf": idf.astype(np.float32)}


def fit_tokens(settings: FeatureSettings, texts: list[str], classes: int) -> Tokens:
    counts = Counter(token for text in texts for token in tokens(text))
    vocabulary = [token for token, count in counts.most_common(MOST_TOKENS) if count >= 2]
    limit = min(MOST_NGRAMS, MOST_NGRAM_WEIGHTS // classes)
    arrays = _fit_ngrams(map(tokens, texts), limit)
    coverage = None
    if settings.vectors:
        arrays["vectors"], coverage = _initial_vectors(settings, vocabulary, counts)
    return Tokens(settings, vocabulary, arrays, coverage)


def fit_featurizer(settings: FeatureSettings, corpus: Corpus, fraction: float) -> Featurizer:
    texts = list(fitting_sample(corpus, fraction, settings.fit_bytes))
    if settings.kind == "tokens":
        return fit_tokens(settings, texts, len(corpus.labels("train")))
    return (fit_tfidf if settings.kind == "tfidf" else fit_mean_vectors)(settings, texts)
