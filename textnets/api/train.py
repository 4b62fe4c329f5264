"""Training one model, or sweeping a space of settings."""

from collections.abc import Iterable, Mapping
from typing import Any

from textnets.config.spaces import Space, load_space
from textnets.corpus.inputs import Paths
from textnets.corpus.manifest import Corpus
from textnets.io.durations import Duration, seconds_of
from textnets.io.storage import Location, PathLike, claim_folder, storage_root
from textnets.records import Json, to_json
from textnets.runs import sweep_report
from textnets.runs.record import RunKind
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
        watch_data,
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
    if folder:
        claim_folder(folder, list(sweep_report.FILES), overwrite or resume)
    return to_json(training.tune(request, wanted, folder))
