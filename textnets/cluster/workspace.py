"""What a run or a sweep works with: its corpus, storage and registry, and the workers it gets."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from textnets.cluster.routing import SMALL_CORPUS_BYTES, cluster_is_named
from textnets.cluster.workers import Workers, WorkerSpec, parse_workers, wanted_gpus
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.cache import class_labels, vectors_file
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location, PathLike, storage_root
from textnets.models.settings import Settings
from textnets.registry.opening import open_model
from textnets.registry.store import Store, check_name
from textnets.registry.versions import model_names
from textnets.training.job import Job, at_source, corpus_to_learn
from textnets.training.parent import Parent
from textnets.training.resuming import require_same_work
from textnets.training.run_folder import RunFolder
from textnets.training.source import Source

logger = logging.getLogger(__name__)

SOURCE_KEYS = ("model.source", "features.encoder")


def open_source(name: PathLike) -> Source:
    opened = open_model(name)
    opened.model.info.pop("findings", None)
    return Source(opened.name, opened.model)


@dataclass(frozen=True)
class WorkerRequest:
    counts: tuple[int, int] | None
    gpus: float | None

    @classmethod
    def of(cls, settings: Settings, workers: Workers, gpus: float | None) -> "WorkerRequest":
        request = cls(parse_workers(workers), wanted_gpus(gpus))
        if not settings.kind.estimator:
            return request
        if request.counts and request.counts[1] > 1:
            logger.warning("%s learns one batch after another, on one worker.", settings.kind.name)
        return cls((1, 1), 0)

    @property
    def is_one_local_worker(self) -> bool:
        if self.gpus and (self.gpus > 1 or (self.gpus < 1 and not self.counts)):
            return False
        if self.counts:
            return self.counts == (1, 1)
        return self.gpus == 0 or torch.cuda.device_count() <= 1  # the default is one on each GPU


@dataclass(frozen=True)
class Workspace:
    corpus: Corpus
    storage: Location
    store: Store
    name: str
    parent: Parent | None = None
    _sources: dict[str, Source] = field(default_factory=dict)

    @classmethod
    def checked(
        cls,
        settings: Settings,
        corpus: Corpus,
        name: str,
        storage: PathLike | None,
        parent: Source | None = None,
    ) -> "Workspace":
        check_name(name)
        learned, root = corpus_to_learn(settings, corpus), storage_root(storage)
        learned.require("train")
        if not learned.is_pooled:
            learned.require("validation")
        if settings.features:
            class_labels(learned)
        if settings.features and settings.features.vectors and not parent:
            vectors_file(settings.features.vectors)
        saved = Parent.saved(parent, settings, root) if parent else None
        workspace = cls(corpus, root, Store.open(), name, saved)
        workspace.store.require_usable_for(name)
        if parent and parent.model._source:  # its own copy, since the name may mean another by now
            read = settings.flat()[settings.source_key or ""]
            workspace._sources[read] = Source(read, parent.model._source)
        if source := workspace.source_of(settings):
            at_source(settings, source)
        return workspace

    def pinned(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """With the source's version in place of its name."""
        sources = {key: self._sources.get(str(values.get(key))) for key in SOURCE_KEYS}
        return dict(values) | {key: source.name for key, source in sources.items() if source}

    def resumable(self, name: str, kind: str) -> RunFolder | None:
        if folder := RunFolder.latest(self.storage, name, kind):
            return folder
        hint = f" To go on from the registered {name} instead, pass --from {name}."
        logger.info(
            "There is nothing to resume for %s, so it starts from the beginning.%s",
            *(name, hint if name in model_names(self.store) else ""),
        )
        return None

    def require_same_work(self, folder: RunFolder, values: Mapping[str, Any], metric: str) -> None:
        if self._sources:  # what is unset follows from the source and the corpus
            given = (key for key in values if values[key] is not None or "model." not in key)
            values = self.pinned({key: values[key] for key in given})
        require_same_work(folder, values, metric, self.corpus.fingerprint)

    def is_small_job(self, request: WorkerRequest) -> bool:
        small = request.is_one_local_worker and self.corpus.size <= SMALL_CORPUS_BYTES
        return small and not cluster_is_named()

    @contextmanager
    def on_ray(self, request: WorkerRequest, runs: int = 1) -> Iterator[WorkerSpec]:
        """Connects, and makes sure that the cluster may do the work."""
        from textnets.cluster.capacity import choose_workers
        from textnets.cluster.connection import connect

        with connect():
            self._require_shared()
            yield choose_workers(request.counts, request.gpus, runs)

    def _require_shared(self) -> None:
        from textnets.cluster.placement import require_shared, require_shared_store

        require_shared(self.storage, "The storage folder (see --storage and TEXTNETS_STORAGE)")
        require_shared(self.corpus.location, "The corpus")
        require_shared_store(self.store, self.name)

    def wait_for(self, spec: WorkerSpec) -> None:
        from textnets.cluster.capacity import wait_for_workers

        wait_for_workers(spec)
        self._require_shared()  # again, for a cluster that gave no sign that it could grow

    def source_of(self, settings: Settings) -> Source | None:
        """Opened once, so that a champion that moves meanwhile changes nothing."""
        if not settings.source_key:
            return None
        if not (name := settings.flat()[settings.source_key]):
            raise UserError(
                f"A {settings.kind.name} learns from another model. Name one, as in --set "
                "model.source=lm or --set model.source=hf:sentence-transformers/all-MiniLM-L6-v2."
            )
        if name not in self._sources:
            source = open_source(name)
            self._sources[name] = self._sources[source.name] = source
        return self._sources[name]

    def job_here(self, settings: Settings, spec: WorkerSpec) -> Job:
        mapper = partial(map_here, device=spec.device)
        source = self.source_of(settings)
        return Job.of(settings, self.corpus, self.storage, mapper, (), source, self.parent)

    def job_on_ray(
        self, settings: Settings, spec: WorkerSpec, rung_shares: tuple[float, ...] = ()
    ) -> Job:
        from textnets.cluster.mapping import map_on_ray

        source = self.source_of(settings)
        mapper = partial(map_on_ray, gpus=spec.gpus if source else 0)
        return Job.of(settings, self.corpus, self.storage, mapper, rung_shares, source, self.parent)
