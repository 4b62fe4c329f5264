"""Training one model, or sweeping a space of settings."""

import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from textnets.config.spaces import Space, load_space
from textnets.corpus.inputs import Paths, as_paths, input_files
from textnets.corpus.manifest import Corpus
from textnets.io.durations import Duration, seconds_of
from textnets.io.outputs import Outputs, Overwrite, files_at
from textnets.io.storage import Location, PathLike, storage_root
from textnets.records import Json, to_json
from textnets.runs import sweep_report
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunKind, RunResult
from textnets.runs.workers import WorkerRequest, Workers
from textnets.runs.workspace import RunRequest
from textnets.stages import training


def _request(
    kind: RunKind,
    space: Space,
    data: PathLike,
    name: str,
    storage: PathLike | None,
    resume: bool,
    from_model: PathLike | None,
    watch: str | Iterable[str],
    watch_data: Paths | None,
    time: Duration | None,
) -> RunRequest:
    concepts = [watch] if isinstance(watch, str) else list(watch)
    parent, corpus = str(from_model) if from_model else None, Corpus.open(data)
    return RunRequest(
        kind,
        name,
        space,
        corpus,
        storage_root(storage),
        resume,
        parent,
        concepts,
        as_paths(watch_data) if watch_data else None,
        seconds_of(time),
    )


def train(
    recipe: PathLike,
    data: PathLike,
    name: str,
    *,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    gpus_per_worker: float | None = None,
    storage: PathLike | None = None,
    resume: bool = False,
    from_model: PathLike | None = None,
    watch: str | Iterable[str] = (),
    watch_data: Paths | None = None,
    time: Duration | None = None,
    dry_run: bool = False,
) -> Json:
    """Trains a built-in or YAML recipe on a corpus, and registers the best checkpoint as `name`.

    `settings` overrides the recipe by dotted keys, such as {"train.lr": 0.01}. Training starts
    from the weights of `from_model`, if given. Each validation probes for the concepts in `watch`,
    on the validation split or on `watch_data`. `time` is a budget such as "15m", and `dry_run`
    returns a forecast instead of training.
    """
    space = Space.of_recipe(recipe, settings)
    request = _request(
        "train", space, data, name, storage, resume, from_model, watch, watch_data, time
    )
    stage = training.dry_run if dry_run else training.train
    return to_json(stage(request, WorkerRequest.of(workers, gpus_per_worker)))


def _tune_with_report(
    request: RunRequest, workers: WorkerRequest, space: PathLike, folder: Location, overwrite: bool
) -> RunResult:
    def latest_sweep() -> RunFolder | None:
        return RunFolder.latest(request.storage, request.name, "sweep")

    earlier = latest_sweep() if request.resume else None
    allowed: Overwrite = (
        sweep_report.ledger_of(earlier, folder, overwrite) if earlier else overwrite
    )
    watched = as_paths(request.watch_data) if request.watch_data else []
    inputs = itertools.chain(files_at(space), input_files(watched))
    claimed = Outputs.claim(folder, sweep_report.FILES, allowed, inputs)

    def outputs() -> Outputs:
        if earlier or not (new := latest_sweep()):
            return claimed
        return Outputs(folder, sweep_report.ledger_of(new, folder, overwrite))

    return sweep_report.with_report(partial(training.tune, request, workers), outputs)


def tune(
    space: PathLike,
    data: PathLike,
    name: str,
    *,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    gpus_per_worker: float | None = None,
    storage: PathLike | None = None,
    resume: bool = False,
    from_model: PathLike | None = None,
    watch: str | Iterable[str] = (),
    watch_data: Paths | None = None,
    time: Duration | None = None,
    dry_run: bool = False,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Json:
    """Sweeps a built-in or YAML space, and registers the best checkpoint as `name`.

    `workers` is for each trial. A key in `settings` is pinned, even if the space searches it.
    The folder `out` gets a page, a table of the trials and the best one's recipe. The rest is as
    in `train`.
    """
    loaded = load_space(space, settings)
    request = _request(
        "sweep", loaded, data, name, storage, resume, from_model, watch, watch_data, time
    )
    wanted, folder = WorkerRequest.of(workers, gpus_per_worker), Location.of(out) if out else None
    if dry_run:
        return to_json(training.dry_run(request, wanted))
    if not folder:
        return to_json(training.tune(request, wanted))
    return to_json(_tune_with_report(request, wanted, space, folder, overwrite))
