"""Ray Data over plain Python objects: shards, chunks of a file, or batches of texts."""

import math
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import ray.data

from textnets.cluster.capacity import current_capacity, wait_for_workers
from textnets.cluster.connection import hide_chatter, own_error
from textnets.cluster.routing import is_quick
from textnets.io.readers.examples import Reading
from textnets.runs.workers import OFF_GPU_NODES, WorkerSpec

BLOCK_BYTES = 2**23
FILE_GROUP_BYTES = 2**21


def configure() -> None:
    """Each dataset copies these settings when it is made."""
    hide_chatter("ray.data")
    context = ray.data.DataContext.get_current()
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # for max_restarts
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    context.execution_options.label_selector = OFF_GPU_NODES
    context.target_max_block_size = BLOCK_BYTES
    context.shuffle_input_batch_bytes = 8 * BLOCK_BYTES  # by default one task holds a gigabyte


def boxed(items: Iterable[Any]) -> pa.Table:
    return pa.table({"item": pa.array(list(map(pickle.dumps, items)), pa.large_binary())})


def unboxed(table: pa.Table) -> Iterator[Any]:
    return (pickle.loads(item.as_py()) for item in table["item"])


def each(
    dataset: ray.data.Dataset, function: Callable[..., Any], **options: Any
) -> ray.data.Dataset:
    """`function` maps each block, as an Arrow table, to one or more tables."""
    return dataset.map_batches(function, batch_size=None, batch_format="pyarrow", **options)


def dataset_of(items: Sequence[Any]) -> ray.data.Dataset:
    configure()
    return ray.data.from_arrow([boxed([item]) for item in items])


def results(dataset: ray.data.Dataset) -> Iterator[Any]:
    """In order, as they arrive."""
    try:
        for table in dataset.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from unboxed(table)
    except Exception as error:
        raise own_error(error) from None


def _read_chunks(table: pa.Table) -> Iterator[pa.Table]:
    for group in unboxed(table):
        for tag, reading in group:
            for chunk in reading.chunks():
                yield boxed([(tag, reading, chunk)])


def chunks_of(readings: Sequence[tuple[Any, Reading]]) -> ray.data.Dataset:
    """(tag, reading, raw records). One task reads a large file, and many can parse its chunks."""
    groups: list[list[tuple[Any, Reading]]] = [[]]
    size = 0
    for tag, reading in readings:
        if size > FILE_GROUP_BYTES:
            groups, size = [*groups, []], 0
        groups[-1].append((tag, reading))
        size += reading.layout.source.stored_bytes()
    # Resources unlike the next step's keep Ray from fusing the two.
    return each(dataset_of(groups), _read_chunks, num_cpus=0.49)


class _Worker:
    def __init__(self, start: "ray.ObjectRef[Any]", device: str) -> None:
        self.work = ray.get(start)(device)

    def __call__(self, table: pa.Table) -> pa.Table:
        return boxed(map(self.work, unboxed(table)))


def map_on_actors(
    dataset: ray.data.Dataset,
    start: Callable[[str], Callable[[Any], Any]],
    most_actors: int,
    gpus: float | None = 0,
) -> Iterator[Any]:
    """Each actor calls `start(device)` once, and what that returns on every item.

    `gpus` is for each actor, and None means one if the cluster has any now.
    """
    gpus = float(current_capacity().gpus > 0) if gpus is None else min(gpus, 1)
    spec = WorkerSpec(1, max(most_actors, 1), cpus=1, gpus=gpus)
    wait_for_workers(spec)
    capacity = current_capacity()
    now = max(min(capacity.room(spec.cpus, spec.gpus), spec.most), 1)
    dataset.context.execution_options.label_selector = spec.node_selector or None
    mapped = each(
        dataset,
        _Worker,
        # It may hold a model's weights, which Ray Data would copy and print as an argument.
        fn_constructor_args=(ray.put(start), spec.device),
        compute=ray.data.ActorPoolStrategy(
            min_size=now,
            max_size=capacity.allowed(spec.most, gpus) if capacity.autoscales else now,
            max_tasks_in_flight_per_actor=2,
        ),
        num_cpus=0.45,  # the reading tasks before it need some too
        num_gpus=spec.resources.get("GPU", 0),
        # Restarts are for lost nodes. On one machine they would only bring a warning.
        max_restarts=0 if capacity.is_one_machine else -1,
    )
    return results(mapped)


def map_on_ray(
    start: Callable[[str], Callable[[Any], Any]],
    items: Sequence[Any],
    most_actors: int,
    *,
    core_seconds: float = math.inf,
    gpus: float = 0,
) -> Iterator[Any]:
    if is_quick(core_seconds):
        return map(start("cpu"), items)
    return map_on_actors(dataset_of(items), start, most_actors, gpus)
