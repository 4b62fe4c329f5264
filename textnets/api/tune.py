"""Sweeping a space of settings, and registering the best checkpoint of any trial."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from textnets.cluster.sweep import run_sweep
from textnets.cluster.trials import TrialKeeper
from textnets.cluster.workers import Workers
from textnets.cluster.workspace import WorkerRequest, Workspace
from textnets.config.recipes import for_corpus
from textnets.config.spaces import load_space
from textnets.corpus.manifest import Corpus
from textnets.io.progress import progress_bar
from textnets.io.storage import PathLike
from textnets.registry.finishing import finish
from textnets.registry.tracking import Tracker
from textnets.training.job import describe_corpus
from textnets.training.resuming import as_it_began, reopen_sweep
from textnets.training.run_folder import RunFolder, storable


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
) -> dict[str, Any]:
    """Sweeps a built-in or YAML space, and registers the best checkpoint as `name`.

    `workers` is for each trial. A key in `settings` is pinned, even if the space searches it.
    """
    corpus = Corpus.open(data)
    chosen = load_space(space, for_corpus(settings, corpus))
    first = chosen.settings()
    request = WorkerRequest.of(first, workers or 1, gpus_per_worker)
    workspace = Workspace.checked(first, corpus, name, storage)
    chosen = replace(chosen, fixed=workspace.pinned(chosen.fixed))
    folder = workspace.resumable(name, "sweep", chosen.flat(), first.metric) if resume else None
    if folder:
        chosen = replace(chosen, fixed=chosen.fixed | as_it_began(folder, chosen.flat()))
    if folder and not reopen_sweep(folder, chosen.flat()):
        return finish(Tracker(workspace.store, folder))
    with workspace.on_ray(request, chosen.num_samples) as spec:
        for variant in chosen.feature_variants():  # now, while no trial holds the CPUs
            workspace.job_on_ray(variant, spec).check_workers(spec.most)
        workspace.wait_for(spec)
        record = {
            "values": storable(chosen.flat()),
            "metric": first.metric,
            "corpus": describe_corpus(workspace.corpus),
        }
        sweep = Tracker(
            workspace.store,
            folder or RunFolder.new(workspace.storage, name, kind="sweep", **record),
        )
        with sweep.running(), progress_bar(f"Tuning {name}", chosen.num_samples) as update:
            trials = TrialKeeper(chosen, workspace, spec, sweep, update)
            try:
                run_sweep(chosen, sweep.folder, spec, trials.start, trials)
            except BaseException as error:
                for tracker in trials.trackers.values():
                    tracker.abandon(error)
                raise
    return finish(sweep, trials.trackers)
