"""Sweeping a space of settings, and registering the best checkpoint of any trial."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from textnets.api.run_options import parent_of, watch_of
from textnets.cluster.sweep import run_sweep
from textnets.cluster.trials import TrialKeeper
from textnets.cluster.workers import Workers
from textnets.cluster.workspace import WorkerRequest, Workspace
from textnets.config.recipes import for_corpus
from textnets.config.spaces import load_space, users_keys
from textnets.corpus.inputs import Paths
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
    from_model: PathLike | None = None,
    watch: str | Iterable[str] = (),
    watch_data: Paths | None = None,
) -> dict[str, Any]:
    """Sweeps a built-in or YAML space, and registers the best checkpoint as `name`.

    `workers` is for each trial. A key in `settings` is pinned, even if the space searches it.
    `from_model`, `watch` and `watch_data` are as in `train`.
    """
    corpus = Corpus.open(data)
    chosen = load_space(space, settings := for_corpus(settings, corpus))
    parent, fixed = parent_of(chosen.settings(), from_model, settings)
    first = (chosen := load_space(space, settings := settings | fixed)).settings()
    request = WorkerRequest.of(first, workers or 1, gpus_per_worker)
    workspace = Workspace.checked(first, corpus, name, storage, parent)
    watched = watch_of(first, watch, corpus, watch_data)
    if folder := workspace.resumable(name, "sweep") if resume else None:
        older = as_it_began(folder, chosen.flat(), users_keys(space, settings))
        chosen = load_space(space, settings | older)
    chosen = replace(chosen, fixed=workspace.pinned(chosen.fixed))
    if folder:
        workspace.require_same_work(folder, chosen.flat(), first.metric)
    if folder and not reopen_sweep(folder, chosen.flat()):
        return finish(Tracker(workspace.store, folder))
    with workspace.on_ray(request, chosen.num_samples) as spec:
        for variant in chosen.feature_variants():  # now, while no trial holds the CPUs
            (job := workspace.job_on_ray(variant, spec)).check_workers(spec.most)
        # One sample for all trials, so that their scores compare.
        watched = watched and watched.sized(job.plan.bytes_between_checkpoints)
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
            trials = TrialKeeper(chosen, workspace, spec, sweep, update, watched)
            try:
                run_sweep(chosen, sweep.folder, spec, trials.start, trials)
            except BaseException as error:
                for tracker in trials.trackers.values():
                    tracker.abandon(error)
                raise
    return finish(sweep, trials.trackers)
