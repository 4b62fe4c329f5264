"""Opening a saved featurizer."""

import json
from collections.abc import Callable

import safetensors.numpy

from textnets.features.document_vectors import Encoded, MeanVectors, Tfidf
from textnets.features.featurizer import FILES, FeatureSettings, Featurizer
from textnets.features.tokens import Tokens
from textnets.formats import upgrade_featurizer

_KINDS: dict[str, type[Featurizer]] = {
    "tfidf": Tfidf,
    "word2vec": MeanVectors,
    "tokens": Tokens,
    "encoder": Encoded,
}


def load_featurizer(read: Callable[[str], bytes]) -> Featurizer:
    arrays, text = map(read, FILES)
    description = upgrade_featurizer(json.loads(text))
    settings = FeatureSettings(**description["settings"])
    return _KINDS[settings.kind](
        settings,
        description["vocabulary"],
        safetensors.numpy.load(arrays),
        description["coverage"],
        description["tokeniser"],
    )
