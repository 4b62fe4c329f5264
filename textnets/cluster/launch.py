"""Giving a run its workers: this process for a small job, and Ray for any other."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from textnets.cluster.routing import TRAINING, runs_here
from textnets.features.fitting.shards import Mapper, map_here
from textnets.models.settings import Settings
from textnets.registry.store import Store
from textnets.runs.this_process import as_worker, local_worker, train_here
from textnets.runs.workers import WorkerSpec
from textnets.runs.workspace import Run, RunRequest
from textnets.training.loop import Report
from textnets.training.worker_group import WorkerGroup

SECONDS_TO_STOP = 5
Outcome = TypeVar("Outcome")


class Launcher(Protocol):
    @property
    def spec(self) -> WorkerSpec: ...

    def mapper(self, settings: Settings) -> Mapper:
        """For preparing the data of a run with these settings."""

    def train(self, run: Run) -> Generator[Report, None, None]: ...

    def room_by_node(self) -> list[int]:
        """Returns how many of the workers fit on each node that is up."""

    def on_one_worker(self, function: Callable[[WorkerGroup], Outcome]) -> Outcome: ...

    def on_all_workers(self, function: Callable[[WorkerGroup], Outcome]) -> Outcome:
        """Returns the first worker's outcome."""


@dataclass(frozen=True)
class Here:
    spec: WorkerSpec

    def mapper(self, settings: Settings) -> Mapper:
        return partial(map_here, device=self.spec.device)

    def train(self, run: Run) -> Generator[Report, None, None]:
        return train_here(run.job, run.folder.checkpoints, self.spec)

    def room_by_node(self) -> list[int]:
        return [1]

    def on_one_worker(self, function: Callable[[WorkerGroup], Outcome]) -> Outcome:
        with as_worker(self.spec) as device:
            return function(WorkerGroup(device))

    on_all_workers = on_one_worker


@dataclass(frozen=True)
class OnRay:
    spec: WorkerSpec
    is_small: bool = False
    require_shared: Callable[[], None] = lambda: None  # of all that the workers read and write

    def mapper(self, settings: Settings) -> Mapper:
        gpus = self.spec.gpus if settings.source_key else 0
        if self.is_small and not gpus:
            return map_here
        from textnets.cluster.mapping import map_on_ray

        return partial(map_on_ray, gpus=gpus)

    def room_by_node(self) -> list[int]:
        from textnets.cluster.capacity import current_capacity

        return current_capacity().room_by_node(self.spec.cpus, self.spec.gpus)

    def on_one_worker(self, function: Callable[[WorkerGroup], Outcome]) -> Outcome:
        from textnets.cluster.remote_calls import side_by_side

        one = replace(self.spec, fewest=1, most=1)
        return next(side_by_side([lambda device: function(WorkerGroup(device))], one))

    def on_all_workers(self, function: Callable[[WorkerGroup], Outcome]) -> Outcome:
        from textnets.cluster.train import call_on_workers

        self.wait()
        return call_on_workers(function, replace(self.spec, fewest=self.spec.most))

    def wait(self) -> None:
        from textnets.cluster.capacity import wait_for_workers

        wait_for_workers(self.spec)
        self.require_shared()  # A cluster may grow without having shown it.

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
        spec = choose_workers(workers.counts, workers.gpus, runs)
        yield OnRay(spec, is_small, partial(_require_shared, request, store))


def launch(request: RunRequest, store: Store) -> AbstractContextManager[Launcher]:
    if runs_here(TRAINING, request.corpus.size, workers=request.own_workers):
        return nullcontext(Here(local_worker(request.own_workers.gpus)))
    return on_ray(request, store)
