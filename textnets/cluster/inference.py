"""Running a model over many items: in this process if they are few, and on Ray Data otherwise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from textnets import bundle
from textnets.cluster.routing import ANSWERING, Workload, runs_here
from textnets.corpus.inputs import in_memory
from textnets.io.progress import progress_bar
from textnets.io.readers.examples import Reading
from textnets.io.storage import Location
from textnets.kernels.devices import local_device
from textnets.process_settings import keep_freed_memory
from textnets.runs.workers import wanted_gpus

if TYPE_CHECKING:
    import ray.data

MOST_ACTORS = 64
Work = Callable[[bundle.Model], Callable[[Any], Any]]  # from a model to what to do with each item


def _start(files: dict[str, bytes], work: Work, device: str) -> Callable[[Any], Any]:
    torch.set_num_threads(1)
    keep_freed_memory()
    return work(bundle.from_files(files.__getitem__, "The model", device))


@dataclass(frozen=True)
class Inference:
    """Results come in the order of the items."""

    model: bundle.Model
    work: Work
    text_bytes: float
    workload: Workload = ANSWERING

    @property
    def _gpus(self) -> float | None:
        pays = self.model.settings.kind.predicts_on_gpu or self.model.source
        return wanted_gpus() if pays else 0

    def _wants_cluster_gpus(self) -> bool:
        if self._gpus is not None:
            return self._gpus > 0
        from textnets.cluster.capacity import current_capacity
        from textnets.cluster.connection import connect

        with connect():
            return bool(current_capacity().gpus)

    def over_items(
        self, title: str, items: Sequence[Any], reads: Sequence[Location] = ()
    ) -> list[Any]:
        results = []
        with progress_bar(title, len(items)) as update:
            for result in self._each_result(items, reads):
                results.append(result)
                update(len(results), f"{len(results)} of {len(items)} batches")
        return results

    def _each_result(self, items: Sequence[Any], reads: Sequence[Location]) -> Iterator[Any]:
        if runs_here(self.workload, self.text_bytes, wants_its_gpus=self._wants_cluster_gpus):
            return self._here(iter(items))
        from textnets.cluster.mapping import dataset_of

        return self._on_ray(partial(dataset_of, items), len(items), reads)

    def over_chunks(self, readings: Sequence[Reading]) -> Iterator[Any]:
        """The items are (None, reading, raw records)."""
        is_table = in_memory(readings)
        if runs_here(
            self.workload,
            self.text_bytes,
            in_memory=is_table,
            wants_its_gpus=self._wants_cluster_gpus,
        ):
            return self._here((None, r, chunk) for r in readings for chunk in r.chunks())
        from textnets.cluster.mapping import chunks_of

        dataset = partial(chunks_of, [(None, reading) for reading in readings])
        files = [reading.layout.source.location for reading in readings]
        is_small = self.text_bytes <= self.workload.small_bytes
        return self._on_ray(dataset, 1 if is_small else MOST_ACTORS, files)

    def _here(self, items: Iterator[Any]) -> Iterator[Any]:
        self.model.to(local_device(self._gpus))
        yield from map(self.work(self.model), items)

    def _on_ray(
        self, dataset: Callable[[], "ray.data.Dataset"], most_actors: int, reads: Sequence[Location]
    ) -> Iterator[Any]:
        from textnets.cluster.capacity import require_shared
        from textnets.cluster.connection import connect
        from textnets.cluster.mapping import map_on_actors

        with connect():
            for location in set(reads):
                require_shared(location, "An input")
            start = partial(_start, bundle.to_files(self.model), self.work)
            yield from map_on_actors(dataset(), start, most_actors, self._gpus)
