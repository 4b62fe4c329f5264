"""Training one model or sweeping a space, and registering the best checkpoint."""

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace

from textnets.cluster.launch import launch, on_ray
from textnets.corpus.inputs import input_files
from textnets.io.outputs import Outputs, Overwrite, files_at
from textnets.io.progress import progress_bar, spoken
from textnets.io.storage import Location, PathLike
from textnets.models.settings import WATCHED_METRICS
from textnets.planning.costs import Forecast, trial_seconds
from textnets.planning.single_run import fill_the_time, forecast
from textnets.registry.finishing import finish
from textnets.registry.opening import open_source
from textnets.registry.store import Store, check_name
from textnets.registry.tracking import Tracker
from textnets.registry.versions import model_names
from textnets.runs.folder import RunFolder
from textnets.runs.life import end_killed, running
from textnets.runs.record import RunResult, Status
from textnets.runs.resuming import require_a_success, sweep_has_work_left
from textnets.runs.sweep_report import FILES as REPORT_FILES
from textnets.runs.sweep_report import ledger_of, write_sweep_report
from textnets.runs.workspace import Run, RunRequest, Workspace, resolve_request
from textnets.training.loop import Report
from textnets.training.pacing import GRANTED_SHARE, LEAST_TRAINING_SHARE, Clock
from textnets.training.plan import Plan

logger = logging.getLogger(__name__)

TUNE_STARTING_SECONDS = 8


@contextmanager
def _resolved(request: RunRequest) -> Iterator[tuple[Workspace, Store]]:
    check_name(name := request.name)
    latest = RunFolder.latest(request.storage, name, request.kind)
    killed = end_killed(latest) if latest else []
    with resolve_request(request, open_source) as workspace:
        store = Store.open()
        store.require_usable_for(name)
        if not request.resume:  # A resumed run is brought up to date anyway.
            trackers = [Tracker(store, folder) for folder in killed]
            for tracker in trackers:
                tracker.parent = None if tracker is trackers[0] else trackers[0]
                tracker.ended(Status.INTERRUPTED)
        if request.resume and not workspace.earlier:
            logger.info("There is nothing to resume for %s, so it starts from the beginning.", name)
            if name in model_names(store):
                logger.info("To go on from the registered %s instead, pass --from %s.", name, name)
        yield workspace, store


def _progress_note(plan: Plan, metrics: Mapping[str, float]) -> str:
    rate = metrics["steps_per_second"] * plan.units_per_step
    note = f"loss {metrics['loss']:.3f}  {rate:,.0f} {plan.task.unit}/s"
    shown = [key for key in metrics if key == plan.metric.name or key.endswith(WATCHED_METRICS)]
    return "  ".join([note, *(f"{key} {metrics[key]:.4f}" for key in shown)])


def _follow(run: Run, reports: Iterator[Report], tracker: Tracker, name: str) -> None:
    plan, latest = run.job.plan, dict[str, float]()
    with progress_bar(f"Training {name}", 1, bool(plan.settings.patience)) as update:
        for report in reports:
            tracker.log([report])
            latest |= report.metrics
            if report.hardware:
                run.folder.update(hardware=report.hardware)
                report.hardware.announce(name)
            if report.step > run.start_step:
                note = _progress_note(plan, latest) if latest else ""
                update(
                    report.step / latest.get("planned_steps", plan.steps),
                    f"step {report.step}  {note}",
                )


def train(request: RunRequest) -> RunResult:
    with _resolved(request) as (workspace, store):
        with launch(request, store) as launcher:
            fill_the_time(workspace, launcher)
            settings, spec, earlier = workspace.space.settings(), launcher.spec, workspace.earlier
            job = workspace.job(settings, launcher.mapper(settings), earlier)
            job = replace(job, budget=workspace.clock(earlier.seconds_spent() if earlier else 0))
            job.check_workers(spec.most)
            run = workspace.run_of(job)
            tracker = Tracker(store, run.folder)
            if run.is_finished:  # It may have been killed after its last step.
                with running(run.folder, run.record):
                    logger.info("The run has trained to its end already.")
            else:
                logger.info(
                    "Training from step %d %s on %d %s worker(s). Checkpoints: %s",
                    run.start_step,
                    f"for up to {spoken(max(job.budget.left, 0))}"
                    if job.budget
                    else f"to {job.plan.steps}",
                    *(spec.most, "GPU" if spec.gpus else "CPU"),
                    run.folder.location,
                )
                with (
                    running(run.folder, run.record, tracker),
                    closing(launcher.train(run)) as reports,
                ):
                    _follow(run, reports, tracker, request.name)
        return replace(finish(tracker, request.corpus), resumed_from_step=run.start_step)


def _trial_clock(
    workspace: Workspace, sweep: RunFolder, budget: Clock, at_once: int
) -> Clock | None:
    """A resumed sweep's trials keep the time that its first ones had, so that they compare."""
    seconds, share = (
        sweep.record().trial_seconds,
        trial_seconds(1, workspace.space.num_samples, at_once),
    )
    if not workspace.earlier:
        left = max(budget.left - TUNE_STARTING_SECONDS, GRANTED_SHARE * budget.seconds)
        if budget.left < LEAST_TRAINING_SHARE * budget.seconds and not budget.may_overrun:
            left = 1e-3  # The first trial then only measures how much time the sweep needs.
        sweep.update(trial_seconds=(seconds := share * left))
        logger.info("Each trial has up to %s.", spoken(seconds))
    if not seconds:
        return None
    overhead = budget.overhead + 1.5 * budget.spent + TUNE_STARTING_SECONDS
    return replace(budget, seconds=seconds, overhead=overhead, stretch=1 / share)


def _sweep(workspace: Workspace, store: Store) -> RunResult:
    from textnets.cluster.sweep import run_sweep, trials_at_once
    from textnets.cluster.trials import TrialKeeper

    request, space, earlier = workspace.request, workspace.space, workspace.earlier
    if earlier and not sweep_has_work_left(earlier, space.num_samples, request.seconds):
        return finish(Tracker(store, earlier), request.corpus)
    with on_ray(request, store) as launcher:
        for variant in space.feature_variants():  # Now, while no trial holds the CPUs.
            workspace.job(variant, launcher.mapper(variant)).check_workers(launcher.spec.most)
        launcher.wait()
        folder, record = workspace.sweep()
        sweep, budget = Tracker(store, folder), workspace.clock(record.spent_seconds)
        with (
            running(folder, record, sweep),
            progress_bar(f"Tuning {request.name}", space.num_samples) as bar,
        ):
            each = budget and _trial_clock(workspace, folder, budget, trials_at_once(launcher.spec))
            with closing(TrialKeeper(workspace, launcher, sweep, bar, budget, each)) as trials:
                run_sweep(space, folder, launcher.spec, trials)
            require_a_success(folder)
    return finish(sweep, request.corpus, trials.trackers)


def claim_report(
    request: RunRequest, space_file: PathLike, out: PathLike, overwrite: bool
) -> Callable[[RunFolder], Outputs]:
    """Returns a function from the sweep to its outputs, since a new sweep has no folder yet."""
    folder = Location.of(out)
    earlier = request.resume and RunFolder.latest(request.storage, request.name, "sweep")
    allowed: Overwrite = ledger_of(earlier, folder, overwrite) if earlier else overwrite
    inputs = itertools.chain(files_at(space_file), input_files(request.watch_data))
    claimed = Outputs.claim(folder, REPORT_FILES, allowed, inputs)
    return lambda sweep: (
        claimed if earlier else Outputs(folder, ledger_of(sweep, folder, overwrite))
    )


def tune(request: RunRequest, outputs: Callable[[RunFolder], Outputs] | None = None) -> RunResult:
    with _resolved(request) as (workspace, store):
        result = _sweep(workspace, store)
        if outputs:
            return write_sweep_report(workspace.space, result, outputs(workspace.own_folder))
        return result


def dry_run(request: RunRequest) -> Forecast:
    """Measures one real worker for some seconds, and leaves nothing behind."""
    with _resolved(request) as (workspace, store):
        if request.kind == "train":
            with launch(request, store) as launcher:
                fill_the_time(workspace, launcher)
                return forecast(workspace, launcher)
        from textnets.cluster.sweep import trials_at_once

        with on_ray(request, store) as launcher:
            return forecast(workspace, launcher, trials_at_once(launcher.spec))
