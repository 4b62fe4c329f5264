"""Computing a corpus's feature shards with Ray Data, unless they are cached."""

import logging
import uuid
from collections.abc import Callable
from functools import partial

from textnets.cluster.mapping import dataset_of, map_on_actors
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.features.cache import FeatureSet, cache_folder, class_labels
from textnets.features.fitting.featurizers import fit_featurizer
from textnets.io.progress import progress_bar
from textnets.io.storage import Location
from textnets.models.settings import Settings

logger = logging.getLogger(__name__)


def _start(
    corpus: Corpus, features: FeatureSet, labels: list[str], _device: str
) -> Callable[[tuple[Shard, int]], Shard]:
    featurizer = features.featurizer()
    return lambda item: features.write_shard(
        featurizer, labels, item[0], corpus.read(item[0]).slice(0, item[1])
    )


def ensure_features(storage: Location, corpus: Corpus, settings: Settings) -> FeatureSet | None:
    if settings.features is None:
        return None
    fraction, labels = settings.train.data_fraction, class_labels(corpus)
    cache = cache_folder(storage, corpus, settings.features, fraction)
    if cached := FeatureSet.cached(cache):
        return cached

    logger.info("Fitting %s features on the training split.", settings.features.kind)
    featurizer = fit_featurizer(settings.features, corpus, fraction)
    if featurizer.coverage is not None:
        logger.info("The vectors cover %.1f%% of the training words.", 100 * featurizer.coverage)
    features = FeatureSet(cache / uuid.uuid4().hex[:8])
    for name, content in featurizer.files().items():
        (features.folder / name).write_bytes(content)

    items = corpus.training_shards(fraction) + [(s, s.rows) for s in corpus.shards("validation")]
    start, shards = partial(_start, corpus, features, labels), []
    with progress_bar("Computing features", len(items)) as update:
        for shard in map_on_actors(dataset_of(items), start, len(items) - 1, gpu=False):
            shards.append(shard)
            update(len(shards), f"{len(shards)} shards")
    features.publish(labels, shards)
    return features
