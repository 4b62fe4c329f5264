"""The one training loop. A worker, a trial and a test are each a `for` over `fit`."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch

from textnets.errors import RunError, UserError
from textnets.models.tasks import Metric
from textnets.training.implementation_choice import Hardware
from textnets.training.learner import Learner
from textnets.training.objectives import validate
from textnets.training.pacing import Clock, Pacer, resumed_plan
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

FOLDS = "val_folds"  # among the metrics of a run that is cross-validated
TOLERANCE = "tolerance"  # among the metrics, if a later checkpoint may score this much lower
EXPLODED = 10  # times the loss of guessing, which a run may pass only between two validations
HOPELESS, LEAST_STEPS = 0.5, 20  # a run of this many steps must not end this far above guessing


@dataclass(frozen=True)
class Report:
    step: int
    metrics: dict[str, float] = field(default_factory=dict)  # empty between logged steps
    validated: bool = False  # the moment to write a checkpoint
    hardware: Hardware | None = None  # alone in a job's first report, and in no checkpoint

    def share_done(self, steps: int) -> float:
        """Of the schedule. `steps` counts only for a run without a budget in time."""
        return self.metrics.get("budget_share", self.step / steps)


def best_report(history: Sequence[Report], metric: Metric) -> Report:
    """Returns the one to keep: the highest, or the latest that is within its tolerance of that."""
    highest = _highest_report(history, metric)
    least = metric.signed(highest.metrics[metric.name]) - highest.metrics.get(TOLERANCE, -math.inf)
    close = (
        r for r in history[::-1] if r.validated and metric.signed(r.metrics[metric.name]) >= least
    )
    return next(close, highest)


def _highest_report(history: Sequence[Report], metric: Metric) -> Report:
    validated = [report for report in history if report.validated]
    if FOLDS in validated[-1].metrics:  # the metrics are the same at every step
        return validated[-1]
    return max(
        validated,
        key=lambda r: (metric.signed(r.metrics[metric.name]), -r.metrics.get("val_loss", 0)),
    )


def current_plan(plan: Plan, history: Sequence[Report], budget: Clock | None) -> Plan:
    last = history[-1] if history else Report(0)
    return resumed_plan(plan, last.step, last.metrics, budget.seconds if budget else None)


def is_finished(history: Sequence[Report], plan: Plan) -> bool:
    """Whether the budget is spent, or validation has stopped improving."""
    if not history or not history[-1].validated:
        return False
    best = _highest_report(history, plan.metric)
    if (least := plan.settings.min_gain) and FOLDS not in best.metrics:
        # Patience counts from the first validation that was nearly as good as the best.
        name = plan.metric.name
        best = next(
            r for r in history if r.validated and abs(r.metrics[name] - best.metrics[name]) < least
        )
    stale = sum(report.validated and report.step > best.step for report in history)
    return history[-1].step >= plan.steps or stale >= (plan.settings.patience or math.inf)


def divergence(history: Sequence[Report], plan: Plan, guessing: float) -> str | None:
    """How the latest report shows that training has failed, if it does."""
    last = history[-1]
    if not all(map(math.isfinite, last.metrics.values())):
        return "the loss is no longer a number"
    loss, limit = last.metrics["loss"], EXPLODED * guessing if last.validated else math.inf
    if last.step == plan.steps >= LEAST_STEPS:
        loss = fmean(r.metrics["loss"] for r in history if r.step > plan.steps * 7 / 8)
        limit = guessing + HOPELESS
    return f"the loss is {loss:,.1f}, and guessing scores {guessing:.1f}" if loss > limit else None


def fit(
    learner: Learner,
    plan: Plan,
    group: WorkerGroup,
    history: Sequence[Report] = (),
    budget: Clock | None = None,
) -> Iterator[Report]:
    """Trains on from the end of `history`, with a report after each step on every worker."""
    history = list(history)
    logged = step = history[-1].step if history else 0
    elapsed = history[-1].metrics["seconds"] if history else 0.0
    loss_sum, clock = torch.zeros((), device=group.device), time.perf_counter()
    pacer = budget and Pacer(budget, plan.steps, [r.metrics for r in history if r.validated])
    plan = current_plan(plan, history, budget)
    finished = is_finished(history, plan)
    while not finished:
        loss_sum += learner.step(step, plan.rate_factor(step))
        step += 1
        validating = plan.checkpoints_at(step)
        if not (validating or plan.logs_at(step, learner.local_steps)):
            yield Report(step)  # reading the loss would make a GPU wait
            continue
        loss = float(group.sum(loss_sum)) / (step - logged)
        seconds = time.perf_counter() - clock
        if validating:
            learner.synchronise()
        elapsed += seconds
        metrics = {
            "loss": loss,
            "lr": plan.lr * plan.rate_factor(step - 1),
            "bytes_seen": step * plan.bytes_per_step,
            "steps_per_second": (step - logged) / seconds,
            "seconds": elapsed,
        }
        if validating and math.isfinite(loss):
            metrics |= validate(learner.objective)
        if pacer:
            validation = time.perf_counter() - clock - seconds if validating else None
            timing = step - logged, seconds
            metrics |= group.from_first(pacer.review(plan, step, timing, validation))
            if refusal := group.from_first(pacer.refusal(plan, step, validating)):
                raise UserError(refusal)
        history.append(Report(step, metrics, validating))
        plan = current_plan(plan, history, budget)
        if sign := divergence(history, plan, learner.guessing_loss):
            raise RunError(
                f"Training diverged by step {step}: {sign}. Lower train.lr (now {plan.lr:g})."
            )
        yield history[-1]
        finished = validating and is_finished(history, plan)
        logged, clock = step, time.perf_counter()
        loss_sum.zero_()
