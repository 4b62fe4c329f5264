"""All stages in a row."""

from collections.abc import Mapping, Sequence
from typing import Any

from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, storage_root
from textnets.pipeline import stages
from textnets.records import Json, to_json
from textnets.runs.workers import WorkerRequest, Workers


def demo(inputs: Sequence[PathLike], out: PathLike, overwrite: bool, **read_options: Any) -> Json:
    return to_json(stages.demo(inputs, Location.of(out), overwrite, ReadOptions(**read_options)))


def pipeline(
    inputs: Sequence[PathLike],
    out: PathLike,
    name: str,
    spaces: tuple[PathLike, PathLike],
    settings: Mapping[str, Any],
    workers: Workers,
    gpus_per_worker: float | None,
    storage: PathLike | None,
    **read_options: Any,
) -> Json:
    where = WorkerRequest.of(workers, gpus_per_worker), storage_root(storage)
    options = ReadOptions(**read_options)
    return to_json(
        stages.pipeline(inputs, Location.of(out), name, spaces, settings, *where, options)
    )
