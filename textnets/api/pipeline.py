"""All stages in a row."""

from collections.abc import Mapping, Sequence
from typing import Any

from textnets.corpus.inputs import Paths, as_paths
from textnets.io.durations import Duration, seconds_of
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, storage_root
from textnets.pipeline import demo as small
from textnets.pipeline import submission
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.request import ModelNames, PipelineRequest
from textnets.records import Json, to_json
from textnets.runs.workers import WorkerRequest, Workers
from textnets.stages.prepare import Splitting


def demo(inputs: Sequence[PathLike], out: PathLike, overwrite: bool, **read_options: Any) -> Json:
    return to_json(small.demo(inputs, Location.of(out), overwrite, ReadOptions(**read_options)))


def pipeline(
    inputs: Paths,
    out: PathLike,
    name: str,
    *,
    time: Duration | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    lm_space: PathLike = "char_lstm",
    classifier_space: PathLike = "densenet",
    themes_encoder: str | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    gpus_per_worker: float | None = None,
    storage: PathLike | None = None,
    test_fraction: float | None = None,
    seed: int = 0,
    validation: PathLike | None = None,
    test: PathLike | None = None,
    test_after: str | None = None,
    drop_repeats: bool = False,
    **read_options: Any,
) -> Json:
    """From files or a corpus to registered models, their probe and `out`/index.html.

    `time` is a budget such as "12h", and `dry_run` returns only the plan, or what is left of it.
    `overwrite` allows replacing files in `out` that this pipeline did not write. `workers` is for
    the final runs. The options for reading and splitting are those of `prepare`.
    """
    splitting = Splitting(test_fraction, seed, validation, test, drop_repeats, test_after)
    request = PipelineRequest(
        Inputs(as_paths(inputs), ReadOptions(**read_options), splitting),
        Location.of(out),
        ModelNames(*(f"{name}-{model}" for model in ModelNames._fields)),
        Recipes.of(lm_space, classifier_space, settings or {}),
        WorkerRequest.of(workers, gpus_per_worker),
        storage_root(storage),
        seconds_of(time),
        themes_encoder,
        overwrite,
    )
    return to_json(submission.forecast(request) if dry_run else submission.pipeline(request))
