"""Fitting a featurizer on the training split."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.document_vectors import Encoded, MeanVectors, Tfidf
from textnets.features.featurizer import Embed, FeatureSettings, Featurizer, StaticVectors
from textnets.features.fitting.tokens import fit_tokens
from textnets.features.fitting.vectors import read_vectors, train_vectors
from textnets.features.text import terms, words
from textnets.io.labels import known_spellings
from textnets.io.storage import Location

ENCODER_SAMPLE = 128  # texts that set the mean and spread of its units


def training_sample(
    settings: FeatureSettings, corpus: Corpus, fraction: float
) -> Iterator[tuple[str, list[str]]]:
    """The start of the shuffled training split, so that memory does not grow with the corpus."""
    limit = settings.fit_bytes
    for shard, rows in corpus.training_shards(fraction):
        for row in corpus.shard_records(shard)[:rows]:
            if row.labels is None:
                continue
            yield row.text, row.labels
            if (limit := limit - len(row.text.encode())) <= 0:
                return


def count_commonest(texts: list[str], limit: int, **options: Any) -> tuple[list[str], Any]:
    """The commonest terms, and each text's counts of them. `options` are CountVectorizer's."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(**options)
    counts = counter.fit_transform(texts)
    # Its own max_features breaks ties differently from one CPU to another.
    kept = np.sort(np.argsort(-counts.sum(axis=0).A1, kind="stable")[:limit])
    return counter.get_feature_names_out()[kept].tolist(), counts[:, kept]


def fit_tfidf(settings: FeatureSettings, texts: list[str]) -> Tfidf:
    from sklearn.feature_extraction.text import TfidfTransformer

    try:
        vocabulary, counts = count_commonest(
            texts,
            settings.max_features,
            analyzer=terms,
            max_df=settings.max_df,
        )
    except ValueError as error:
        raise UserError(
            f"TF-IDF found no words to keep in {len(texts)} training texts. "
            + (
                "Each is in too many of them, so raise features.max_df to 1."
                if any(map(terms, texts))
                else "Train token-densenet, which also reads single characters and punctuation."
            )
        ) from error
    if settings.formula == "thesis":
        idf = np.log(len(texts) / (1 + counts.getnnz(axis=0)))
    else:
        idf = TfidfTransformer().fit(counts).idf_
    return Tfidf(settings, vocabulary, {"idf": idf})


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


@dataclass(frozen=True)
class Inherited:
    """The features of the model that a run starts from."""

    featurizer: Featurizer
    classes: Sequence[str]
    fingerprint: str
    has_published_vectors: bool

    def for_rows(self, rows: Sequence[tuple[str, Any]], classes: Sequence[str]) -> Featurizer:
        """A new class may be told by words that the parent has never seen."""
        own, kind = self.featurizer, self.featurizer.settings.kind
        if kind == "tokens" and classes != self.classes:
            return fit_tokens(own.settings, rows, classes, own)
        has_new_class = len(known_spellings(classes, self.classes)) < len(classes)
        if has_new_class and kind != "encoder" and not self.has_published_vectors:
            return fit_featurizer(own.settings, rows, classes)
        return own


def fit_featurizer(
    settings: FeatureSettings,
    rows: Sequence[tuple[str, Any]],
    classes: Sequence[str],
    embed: Embed | None = None,
    static: StaticVectors | None = None,
) -> Featurizer:
    """`rows` are texts, each with its list of labels."""
    texts = [text for text, _ in rows]
    featurizer: Featurizer
    if settings.kind == "tokens":
        featurizer = fit_tokens(settings, rows, classes, static=static)
    elif settings.kind == "encoder":
        featurizer = Encoded(settings, [], {})
    else:
        featurizer = (fit_tfidf if settings.kind == "tfidf" else fit_mean_vectors)(settings, texts)
    if embed:
        featurizer.fit_encoder(embed, texts[:ENCODER_SAMPLE])
    return featurizer
