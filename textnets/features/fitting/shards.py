"""Computing a corpus's feature shards, unless they are cached."""

import logging
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.features.cache import FeatureSet, cache_folder, class_labels
from textnets.features.featurizer import FeatureSettings
from textnets.features.fitting.featurizers import fit_featurizer
from textnets.io.progress import progress_bar
from textnets.io.storage import Location

logger = logging.getLogger(__name__)

# From a function that sets a worker up for a device, the items, and the most workers worth having.
Mapper = Callable[[Callable[[str], Callable[[Any], Any]], Sequence[Any], int], Iterable[Any]]


def map_here(
    start: Callable[[str], Callable[[Any], Any]],
    items: Sequence[Any],
    _most_workers: int,
    device: str = "cpu",
) -> Iterable[Any]:
    return map(start(device), items)


def _start(
    corpus: Corpus, features: FeatureSet, labels: list[str], _device: str
) -> Callable[[tuple[Shard, int]], Shard]:
    featurizer = features.featurizer()
    return lambda item: features.write_shard(
        featurizer, labels, item[0], corpus.read(item[0]).slice(0, item[1])
    )


def ensure_features(
    storage: Location, corpus: Corpus, settings: FeatureSettings, fraction: float, mapper: Mapper
) -> FeatureSet:
    labels = class_labels(corpus)
    cache = cache_folder(storage, corpus, settings, fraction)
    if cached := FeatureSet.cached(cache):
        return cached

    logger.info("Fitting %s features on the training split.", settings.kind)
    featurizer = fit_featurizer(settings, corpus, fraction)
    if featurizer.coverage is not None:
        logger.info("The vectors cover %.1f%% of the training words.", 100 * featurizer.coverage)
    features = FeatureSet(cache / uuid.uuid4().hex[:8])
    for name, content in featurizer.files().items():
        (features.folder / name).write_bytes(content)

    items = corpus.training_shards(fraction) + [(s, s.rows) for s in corpus.shards("validation")]
    start, shards = partial(_start, corpus, features, labels), []
    with progress_bar("Computing features", len(items)) as update:
        for shard in mapper(start, items, len(items) - 1):
            shards.append(shard)
            update(len(shards), f"{len(shards)} shards")
    features.publish(labels, shards)
    return features
