"""Running a model over many items: in this process if they are few, and on Ray Data otherwise."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch

from textnets import bundle
from textnets.io.storage import Location
from textnets.kernels.allocator import keep_freed_memory

if TYPE_CHECKING:
    import ray.data

LOCAL_BYTES = 4_000_000  # less than this is done before Ray would have started
Work = Callable[[bundle.Model], Callable[[Any], Any]]  # from a model to what to do with each item


def _start(files: dict[str, bytes], work: Work, device: str) -> Callable[[Any], Any]:
    torch.set_num_threads(1)
    keep_freed_memory()
    return work(bundle.from_files(files.__getitem__, "The model", device))


def on_cluster(
    model: bundle.Model,
    work: Work,
    dataset: Callable[[], "ray.data.Dataset"],
    most_actors: int,
    reads: Sequence[Location] = (),
) -> Iterator[Any]:
    from textnets.cluster.connection import connect
    from textnets.cluster.mapping import map_on_actors
    from textnets.cluster.placement import require_shared

    with connect():
        for location in reads:
            require_shared(location, "An input")
        yield from map_on_actors(
            dataset(), partial(_start, bundle.to_files(model), work), most_actors
        )


def over_items(
    model: bundle.Model, work: Work, items: Sequence[Any], reads: Sequence[Location] = ()
) -> Iterator[Any]:
    from textnets.cluster.mapping import dataset_of

    return on_cluster(model, work, partial(dataset_of, items), len(items), reads)
