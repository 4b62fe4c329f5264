"""Training one model, and registering its best checkpoint."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from textnets.api.run_options import parent_of, watch_of
from textnets.cluster.this_process import local_worker, train_here
from textnets.cluster.workers import Workers, WorkerSpec
from textnets.cluster.workspace import WorkerRequest, Workspace
from textnets.config.recipes import for_corpus, load_settings, users_values
from textnets.corpus.inputs import Paths
from textnets.corpus.manifest import Corpus
from textnets.io.progress import progress_bar
from textnets.io.storage import PathLike
from textnets.models.settings import WATCHED_FIGURES, Settings
from textnets.registry.finishing import finish
from textnets.registry.tracking import Tracker
from textnets.training.hardware import announce_hardware
from textnets.training.job import Job, at_source
from textnets.training.loop import Report, is_finished
from textnets.training.plan import Plan
from textnets.training.resuming import as_it_began, reopen_run
from textnets.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

SECONDS_TO_STOP = 5
Runner = Callable[[Job, RunFolder], Generator[Report, None, None]]


@contextmanager
def _job_and_runner(
    workspace: Workspace, settings: Settings, request: WorkerRequest
) -> Iterator[tuple[Job, WorkerSpec, Runner]]:
    if workspace.is_small_job(request):
        spec = local_worker(request.gpus)
        job = workspace.job_here(settings, spec)
        yield job, spec, partial(train_here, spec=spec)
        return

    from textnets.cluster.capacity import NodeWatch
    from textnets.cluster.train import train_on_workers

    def run(job: Job, folder: RunFolder) -> Generator[Report, None, None]:
        workspace.wait_for(spec)
        yield from train_on_workers(job, folder, spec, SECONDS_TO_STOP, NodeWatch(spec))

    with workspace.on_ray(request) as spec:
        job = workspace.job_on_ray(settings, spec)
        job.check_workers(spec.most)
        yield job, spec, run


def _note(plan: Plan, metrics: Mapping[str, float]) -> str:
    rate = metrics["steps_per_second"] * plan.units_per_step
    note = f"loss {metrics['loss']:.3f}  {rate:,.0f} {plan.task.unit}/s"
    shown = [key for key in metrics if key == plan.metric or key.endswith(WATCHED_FIGURES)]
    return "  ".join([note, *(f"{key} {metrics[key]:.4f}" for key in shown)])


def _follow(plan: Plan, reports: Iterator[Report], tracker: Tracker, name: str, start: int) -> None:
    latest: dict[str, float] = {}
    with progress_bar(
        f"Training {name}", plan.steps, may_end_early=bool(plan.settings.patience)
    ) as update:
        for report in reports:
            tracker.log([report])
            latest |= report.metrics
            if report.hardware:
                announce_hardware(name, report.hardware)
            if report.step > start:
                update(report.step, f"step {report.step}  {_note(plan, latest) if latest else ''}")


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
) -> dict[str, Any]:
    """Trains a built-in or YAML recipe on a corpus, and registers the best checkpoint as `name`.

    `settings` overrides the recipe by dotted keys, such as {"train.lr": 0.01}. Training starts
    from the weights of `from_model`, if given. Each validation probes for the concepts in `watch`,
    on the validation split or on `watch_data`.
    """
    corpus = Corpus.open(data)
    chosen = load_settings(recipe, settings := for_corpus(settings, corpus))
    parent, fixed = parent_of(chosen, from_model, settings)
    chosen = load_settings(recipe, settings := settings | fixed)
    request = WorkerRequest.of(chosen, workers, gpus_per_worker)
    workspace = Workspace.checked(chosen, corpus, name, storage, parent)
    watched = watch_of(chosen, watch, corpus, watch_data)
    if folder := workspace.resumable(name, "train") if resume else None:
        older = as_it_began(folder, chosen.flat(), users_values(recipe, settings))
        chosen = load_settings(recipe, settings | older)
    if source := workspace.source_of(chosen):
        chosen = at_source(chosen, source)
    if folder:
        workspace.require_same_work(folder, chosen.flat(), chosen.metric)
    with _job_and_runner(workspace, chosen, request) as (job, spec, run):
        if watched:
            job = replace(job, watcher=watched.sized(job.plan.bytes_between_checkpoints))
        history = reopen_run(folder, job) if folder else []
        folder = folder or RunFolder.new(
            workspace.storage, name, kind="train", **job.record(workspace.storage)
        )
        start, tracker = history[-1].step if history else 0, Tracker(workspace.store, folder)
        if not is_finished(history, job.plan):
            logger.info(
                "Training from step %d to %d on %d %s worker(s). Checkpoints: %s",
                *(start, job.plan.steps, spec.most, "GPU" if spec.gpus else "CPU", folder.location),
            )
            if chosen.flat().get("model.solver_bytes") and not start:
                logger.info("The bar starts once the linear paths are set up.")
            with tracker.running(), closing(run(job, folder)) as reports:
                _follow(job.plan, reports, tracker, name, start)
    return finish(tracker) | {"resumed_from_step": start}
