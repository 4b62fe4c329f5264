"""Computing a corpus's feature shards, unless they are cached."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.features.cache import (
    INDEX,
    FeatureSet,
    cache_folder,
    class_labels,
    label_column,
    labelled_rows,
)
from textnets.features.featurizer import FeatureSettings, StaticVectors
from textnets.features.fitting.featurizers import Inherited, fit_featurizer, training_sample
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, finished_folder, new_cache_folder

logger = logging.getLogger(__name__)


class Mapper(Protocol):
    def __call__(
        self,
        start: Callable[[str], Callable[[Any], Any]],
        items: Sequence[Any],
        most_workers: int,
        /,
        *,
        core_seconds: float = math.inf,
        gpus: float = ...,
    ) -> Iterable[Any]:
        """`start` sets a worker up for a device. `core_seconds` estimates all of the work.

        Work that runs no model passes `gpus=0`, so that it holds none on a cluster.
        """


def map_here(
    start: Callable[[str], Callable[[Any], Any]],
    items: Sequence[Any],
    _most_workers: int,
    *,
    core_seconds: float = math.inf,
    gpus: float = 0,
    device: str = "cpu",
) -> Iterable[Any]:
    return map(start(device), items)


class Encoder(NamedTuple):
    """A frozen model that gives each text a vector, and the way in which it reaches workers."""

    model: Any
    save: Callable[[Location], None]
    reopen: Callable[[Location, str], Any]


def _start(
    corpus: Corpus,
    features: FeatureSet,
    labels: list[str],
    reopen_encoder: Callable[[Location, str], Any] | None,
    device: str,
) -> Callable[[tuple[str, Shard, int]], Shard]:
    featurizer = features.featurizer()
    if reopen_encoder:
        featurizer.embed = reopen_encoder(features.folder, device).encode

    def write(item: tuple[str, Shard, int]) -> Shard:
        split, shard, count = item
        rows, file = labelled_rows(corpus, shard, count), f"{split}/{shard.file.split('/')[1]}"
        numbers = label_column([row.labels or () for row in rows], labels)
        features.write_shard(file, featurizer, [row.text for row in rows], numbers)
        return Shard(file, len(rows), shard.bytes * len(rows) // shard.rows)

    return write


def ensure_features(
    storage: Location,
    corpus: Corpus,
    settings: FeatureSettings,
    fraction: float,
    mapper: Mapper,
    encoder: Encoder | None = None,
    inherited: Inherited | None = None,
    static: StaticVectors | None = None,
) -> FeatureSet:
    labels = class_labels(corpus)
    if static:
        settings = replace(settings, vectors=static.origin)
    if inherited:  # which holds the vectors, so their file may be gone
        settings = replace(settings, vectors=None)
    origin = inherited or (encoder and encoder.model)
    cache = cache_folder(storage, corpus, settings, fraction, origin.fingerprint if origin else "")
    if cached := finished_folder(cache, INDEX):
        return FeatureSet(cached)

    logger.info("Fitting %s features on the training split.", settings.kind)
    sample = list(training_sample(settings, corpus, fraction))
    embed = encoder.model.encode if encoder else None
    featurizer = (
        inherited.for_rows(sample, labels)
        if inherited
        else fit_featurizer(settings, sample, labels, embed, static)
    )
    del sample
    if featurizer.coverage is not None:
        logger.info("The vectors cover %.1f%% of the training words.", 100 * featurizer.coverage)
    features = FeatureSet(new_cache_folder(cache))
    for name, content in featurizer.files().items():
        (features.folder / name).write_bytes(content)
    if encoder:
        encoder.save(features.folder)

    items = [("train", shard, rows) for shard, rows in corpus.training_shards(fraction)]
    items += [("validation", shard, shard.rows) for shard in corpus.shards("validation")]
    start = partial(_start, corpus, features, labels, encoder.reopen if encoder else None)
    shards = []
    with progress_bar("Computing features", len(items)) as update:
        for shard in mapper(start, items, max(len(items) - 1, 1)):
            shards.append(shard)
            update(len(shards), f"{len(shards)} shards")
    features.publish(labels, shards)
    return features
