"""A sweep with Ray Tune: Optuna draws the trials, and ASHA stops the weak ones.

Each trial is a job with a folder of its own. To resume, earlier trials are drawn again first: a
finished one replays its scores, which rebuilds what Optuna and ASHA knew, and the rest train on.
A trial whose process dies is run again in the same way.
"""

import math
import sys
import time
import uuid
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, Protocol

import optuna
import ray
from ray import cloudpickle, tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from textnets.cluster.capacity import NodeWatch, current_capacity
from textnets.cluster.connection import environment, hide_chatter
from textnets.config.spaces import Dimension, Space
from textnets.errors import RunError, UserError
from textnets.evaluation.scores import accuracy_interval
from textnets.kernels.devices import require_cuda
from textnets.models.provenance import ValidationFacts
from textnets.models.settings import Values
from textnets.process_settings import keep_freed_memory
from textnets.runs.folder import RunFolder
from textnets.runs.record import Status
from textnets.runs.this_process import train_here
from textnets.runs.workers import WorkerSpec
from textnets.runs.workspace import Run
from textnets.training.loop import Report, best_report
from textnets.training.pacing import LEAST_STEPS

QUARTERS = (1, 2, 4)  # of the budget: the rungs at which trials are compared
RUNG_SHARES = tuple(quarters / 4 for quarters in QUARTERS)
SECONDS_BETWEEN_RESULTS = 5
LEAST_WORKERS_ASKED = 4
TRIAL_RESTARTS = 3  # few, because a trial that the system kills for its memory will die again
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",  # With Tune's own 1, nodes would boot one after another.
}


class Keeper(Protocol):
    """The driver's side of the trials."""

    def has_time_for(self, number: int) -> bool: ...

    def start(self, number: int, drawn: Values) -> Run: ...

    def reported(self, number: int, reports: list[Report]) -> None: ...

    def ended(self, number: int, status: Status, error: str | None = None) -> None: ...


def _reports(trial: Run, spec: WorkerSpec) -> Generator[Report, None, None]:
    if trial.is_finished:
        yield from trial.folder.checkpoints.history()
        if (record := trial.folder.record()).status == Status.FAILED:
            raise RunError(record.error)  # The searcher learns of the failure from this.
    elif spec.most > 1:
        from textnets.cluster.train import train_on_workers

        # Stopping the group before the trial ends is what frees its placement group.
        yield from train_on_workers(trial.job, trial.folder, spec, patience=300)
    else:
        if spec.gpus:
            require_cuda()
        keep_freed_memory()
        yield from train_here(trial.job, trial.folder.checkpoints, spec)


def may_be_compared(report: Report, validation: ValidationFacts) -> bool:
    """Until a classifier clearly beats the commonest class, its rank among the trials is chance."""
    if validation.majority_accuracy is None:
        return True
    rows = validation.effective_rows or validation.rows or 1
    lowest = accuracy_interval(report.metrics["val_accuracy"], rows)[0]
    return report.step >= LEAST_STEPS and lowest > validation.majority_accuracy


def _results(trial: Run, spec: WorkerSpec) -> Generator[dict[str, Any], None, None]:
    """A result at each rung, and some between them that only carry the reports."""
    if budget := trial.job.budget:  # Its time counts from now, since it may have had to wait.
        budget = budget.having_spent(trial.folder.seconds_spent())
        trial = replace(trial, job=replace(trial.job, budget=budget))
    plan, quarters, score = trial.job.plan, 0, -math.inf
    validation, passed = trial.job.inputs.held_out.facts, 0
    history: list[Report] = []
    sent, sent_at = 0, time.monotonic()

    def result(done: bool = False) -> dict[str, Any]:
        nonlocal sent, sent_at
        new, sent, sent_at = history[sent:], len(history), time.monotonic()
        return {
            "quarters": quarters,
            "score": score,
            "reports": cloudpickle.dumps(new),
            "done": done,
        }

    with closing(_reports(trial, spec)) as reports:
        for report in reports:
            history += [report] if report.metrics or report.hardware else []
            if report.validated:
                score = plan.metric.signed(
                    best_report(history, plan.metric).metrics[plan.metric.name]
                )
            share = report.share_done(plan.steps) if report.validated else 0
            reached = [q for q in QUARTERS if passed < q <= 4 * share]
            for passed in reached:
                if passed < QUARTERS[-1] and may_be_compared(report, validation):
                    quarters = passed
                    yield result()
            is_due = report.hardware or time.monotonic() - sent_at > SECONDS_BETWEEN_RESULTS
            if is_due and not reached:
                yield result()
    quarters = QUARTERS[-1]
    yield result(done=True)


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self.results = _results(*cloudpickle.loads(config["trial"]))

    def step(self) -> dict[str, Any]:
        try:
            return next(self.results)
        except Exception as error:  # as a result, because Tune's callbacks cannot read an error
            known = isinstance(error, RunError | UserError)
            failure = str(error) if known else f"{type(error).__name__}: {error}"
            return {
                "quarters": 0,
                "score": -math.inf,
                "reports": cloudpickle.dumps([]),
                "failure": failure,
                "done": True,
            }

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self.results.close()


def _draw(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    if dimension.kind == "choice":
        return trial.suggest_categorical(key, dimension.values)
    if dimension.kind == "int":
        return trial.suggest_int(key, *dimension.values)
    return trial.suggest_float(key, *dimension.values, log=dimension.kind == "loguniform")


def trials_at_once(spec: WorkerSpec) -> int:
    """As many as fit. An autoscaler is taken to add the plan's GPUs, or else nodes for a few."""
    capacity = current_capacity()
    workers = capacity.room(spec.cpus, spec.gpus)
    if capacity.autoscales:
        is_planned = spec.gpus and capacity.most_gpus < math.inf
        workers = capacity.allowed(sys.maxsize, spec.gpus) if is_planned else workers
        workers = capacity.allowed(max(workers, LEAST_WORKERS_ASKED), spec.gpus)
    return max(workers // spec.most, 1)


class _Optuna(Searcher):
    def __init__(
        self, space: Space, earlier: Sequence[Values], keeper: Keeper, spec: WorkerSpec
    ) -> None:
        super().__init__("score", "max")
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(
            # Another seed each time, or a resumed sweep would repeat its draws.
            seed=space.settings().train.seed + len(earlier),
            n_startup_trials=max(space.num_samples // 3, 4),
        )
        self.study = optuna.create_study(direction="maximize", sampler=sampler)
        for drawn in earlier or [space.defaults()]:
            self.study.enqueue_trial(drawn)
        self.space, self.keeper, self.spec = space, keeper, spec
        self.replayed, self.tried = len(earlier), list[Values]()
        self.running: dict[str, optuna.Trial] = {}

    def _ask(self) -> tuple[optuna.Trial, Values]:
        asked = self.study.ask()
        return asked, {key: _draw(asked, key, d) for key, d in self.space.searched.items()}

    def _ask_for_new(self) -> tuple[optuna.Trial, Values]:
        """Optuna repeats itself among few choices, and a repeat would give the same score."""
        asked, drawn = self._ask()
        is_repeat = drawn in self.tried and len(self.tried) >= self.replayed
        if is_repeat and (untried := self.space.untried(self.tried, near=drawn)):
            self.study.tell(asked, state=optuna.trial.TrialState.FAIL)
            self.study.enqueue_trial(untried)
            asked, drawn = self._ask()
        self.tried.append(drawn)
        return asked, drawn

    def _most_at_once(self) -> int:
        """Under an autoscaler as many again wait as fit, so that it adds nodes."""
        capacity = current_capacity()
        fitting = capacity.room(self.spec.cpus, self.spec.gpus) // self.spec.most
        waiting = capacity.allowed(2 * fitting * self.spec.most, self.spec.gpus) // self.spec.most
        return max(waiting if capacity.autoscales else 0, trials_at_once(self.spec))

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:  # type: ignore[override]
        if not self.keeper.has_time_for(len(self.tried)):
            return Searcher.FINISHED
        if len(self.running) >= self._most_at_once():
            return None  # Tune asks again
        number = len(self.tried)
        self.running[trial_id], drawn = self._ask_for_new()
        trial = self.keeper.start(number, drawn)
        return {"number": number, "trial": cloudpickle.dumps((trial, self.spec))}

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        failed = error or not result or not math.isfinite(result["score"])
        if result and not failed:
            self.study.tell(self.running.pop(trial_id), result["score"])
        else:
            self.study.tell(self.running.pop(trial_id), state=optuna.trial.TrialState.FAIL)

    # Tune saves its searcher and callbacks for a kind of resuming that is not used here.
    def save(self, checkpoint_path: str) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, ()


class _Relay(tune.Callback):
    def __init__(self, keeper: Keeper, watch: NodeWatch) -> None:
        self.keeper, self.watch = keeper, watch

    def on_step_begin(self, **_: Any) -> None:  # type: ignore[override]
        self.watch.has_room()

    def on_trial_result(self, trial: Any, result: dict[str, Any], **_: Any) -> None:  # type: ignore[override]
        self.keeper.reported(trial.config["number"], cloudpickle.loads(result["reports"]))

    def on_trial_complete(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        failure = trial.last_result.get("failure")
        ran_out = trial.last_result["quarters"] == QUARTERS[-1]
        status = Status.FAILED if failure else Status.FINISHED if ran_out else Status.STOPPED
        self.keeper.ended(trial.config["number"], status, failure)

    def on_trial_error(self, trial: Any, **_: Any) -> None:  # type: ignore[override]
        reason = (
            f"Its process died {TRIAL_RESTARTS + 1} times. If it ran out of memory, "
            "lower train.micro_batch_size or make the model smaller."
        )
        self.keeper.ended(trial.config["number"], Status.FAILED, reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()


def _trial_resources(spec: WorkerSpec) -> tune.PlacementGroupFactory:
    if spec.most == 1:
        return tune.PlacementGroupFactory(
            [spec.resources], bundle_label_selector=[spec.node_selector]
        )
    # A DDP trial's own process only drives its workers, so it stays beside the sweep's driver,
    # off the nodes that come and go. It asks for memory because a head node may offer no CPU.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    return tune.PlacementGroupFactory([{"memory": 1}], bundle_label_selector=[here])


def run_sweep(space: Space, folder: RunFolder, spec: WorkerSpec, keeper: Keeper) -> None:
    hide_chatter("ray.tune")
    earlier = [trial.record().drawn for trial in folder.trials()]
    config = tune.TuneConfig(
        search_alg=_Optuna(space, earlier, keeper, spec),
        scheduler=ASHAScheduler(
            "quarters", "score", "max", max_t=QUARTERS[-1], grace_period=1, reduction_factor=2
        ),
        num_samples=space.num_samples,
        reuse_actors=True,
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    run_config = tune.RunConfig(
        name=f"ray-{uuid.uuid4().hex[:8]}",
        storage_path=folder.location.path,
        storage_filesystem=folder.location.filesystem,
        callbacks=[_Relay(keeper, NodeWatch(spec))],
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        failure_config=tune.FailureConfig(max_failures=TRIAL_RESTARTS),
        verbose=0,
    )
    with environment(_TUNE_ENVIRONMENT):
        trainable = tune.with_resources(_Trainable, _trial_resources(spec))
        tune.Tuner(trainable, tune_config=config, run_config=run_config).fit()
