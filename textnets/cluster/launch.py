"""Giving a run its workers: this process for a small job, and Ray for any other."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import torch

from textnets.cluster.routing import TRAINING, runs_here
from textnets.features.fitting.shards import Mapper, map_here
from textnets.models.settings import Settings
from textnets.registry.store import Store
from textnets.runs.this_process import as_worker, local_worker, train_here
from textnets.runs.workers import WorkerSpec
from textnets.runs.workspace import Run, RunRequest
from textnets.training.loop import Report

SECONDS_TO_STOP = 5
Outcome = TypeVar("Outcome")


class Launcher(Protocol):
    @property
    def spec(self) -> WorkerSpec: ...

    def mapper(self, settings: Settings) -> Mapper:
        """For preparing the data of a run with these settings."""

    def train(self, run: Run) -> Generator[Report, None, None]: ...

    def on_one_worker(self, function: Callable[[torch.device], Outcome]) -> Outcome: ...


@dataclass(frozen=True)
class Here:
    spec: WorkerSpec

    def mapper(self, settings: Settings) -> Mapper:
        return partial(map_here, device=self.spec.device)

    def train(self, run: Run) -> Generator[Report, None, None]:
        return train_here(run.job, run.folder.checkpoints, self.spec)

    def on_one_worker(self, function: Callable[[torch.device], Outcome]) -> Outcome:
        with as_worker(self.spec) as device:
            return function(device)


@dataclass(frozen=True)
class OnRay:
    spec: WorkerSpec
    request: RunRequest
    store: Store
    is_small: bool

    def mapper(self, settings: Settings) -> Mapper:
        gpus = self.spec.gpus if settings.source_key else 0
        if self.is_small and not gpus:
            return map_here
        from textnets.cluster.mapping import map_on_ray

        return partial(map_on_ray, gpus=gpus)

    def on_one_worker(self, function: Callable[[torch.device], Outcome]) -> Outcome:
        from textnets.cluster.remote_calls import side_by_side

        return next(side_by_side([function], replace(self.spec, fewest=1, most=1)))

    def wait(self) -> None:
        from textnets.cluster.capacity import wait_for_workers

        wait_for_workers(self.spec)
        _require_shared(self.request, self.store)  # A cluster may grow without having shown it.

    def train(self, run: Run) -> Generator[Report, None, None]:
        from textnets.cluster.capacity import NodeWatch
        from textnets.cluster.train import train_on_workers

        self.wait()
        spec = self.spec
        yield from train_on_workers(run.job, run.folder, spec, SECONDS_TO_STOP, NodeWatch(spec))


def _require_shared(request: RunRequest, store: Store) -> None:
    from textnets.cluster.capacity import require_shared, require_shared_store

    require_shared(request.storage, "The storage folder (see --storage and TEXTNETS_STORAGE)")
    require_shared(request.corpus.location, "The corpus")
    require_shared_store(store, request.name)


@contextmanager
def on_ray(request: RunRequest, store: Store) -> Iterator[OnRay]:
    """Connects, and makes sure that the cluster may do the work."""
    from textnets.cluster.capacity import choose_workers
    from textnets.cluster.connection import connect

    is_small, workers = runs_here(TRAINING, request.corpus.size), request.own_workers
    runs = request.space.num_samples if request.kind == "sweep" else 1
    with connect():
        _require_shared(request, store)
        yield OnRay(choose_workers(workers.counts, workers.gpus, runs), request, store, is_small)


def launch(request: RunRequest, store: Store) -> AbstractContextManager[Launcher]:
    if runs_here(TRAINING, request.corpus.size, workers=request.own_workers):
        return nullcontext(Here(local_worker(request.own_workers.gpus)))
    return on_ray(request, store)
