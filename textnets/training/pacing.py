"""Fitting a run's schedule into a budget of wall-clock time.

Until its first validation, a run measures its workers and sets its number of steps from that. From
then on the number only falls, if the run gets behind. Every logged step records the schedule, so a
checkpoint holds it and a resumed run follows it.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from textnets.training.plan import Plan

Metrics = Mapping[str, float]
AIM = 0.98  # of the time that is left, so that a small delay changes nothing
UNMEASURED_VALIDATION_SHARE, MOST_VALIDATION_SHARE = 0.1, 0.2
MOST_SECONDS_UNSAVED = 600


@dataclass(frozen=True)
class Clock:
    seconds: float
    origin: float  # the `time.time()` at which it would have started, had the run never stopped

    @classmethod
    def started(cls, seconds: float, spent: float = 0) -> "Clock":
        return cls(seconds, time.time() - spent)

    @property
    def spent(self) -> float:
        return time.time() - self.origin

    @property
    def left(self) -> float:
        return self.seconds - self.spent


def resumed_plan(plan: Plan, step: int, metrics: Metrics, seconds: float | None) -> Plan:
    """The schedule that `metrics` record, unless the run has been given another budget since."""
    if seconds is None:
        return plan
    is_over = metrics.get("budget_share") == 1 and metrics["wall_seconds"] >= seconds
    if metrics.get("budget_seconds") != seconds and not is_over:
        return replace(plan, validations=max(8, round(seconds / MOST_SECONDS_UNSAVED)))
    return replace(
        plan,
        steps=round(metrics["planned_steps"]),
        validations=round(metrics["planned_validations"]),
        bend_step=step,
        bend_share=metrics["budget_share"],
    )


class Pacer:
    def __init__(self, clock: Clock, most_steps: int, validated: Sequence[Metrics]) -> None:
        self.clock, self.most_steps = clock, most_steps
        self.is_measuring = all(own.get("budget_seconds") != clock.seconds for own in validated)
        self.validation_seconds = validated[-1].get("validation_seconds") if validated else None
        self.timings: list[tuple[int, float]] = []

    def _step_seconds(self) -> float:
        steps, seconds = zip(
            *(self.timings[1:] or self.timings), strict=True
        )  # The first warms up.
        return sum(seconds) / sum(steps)

    def _validations(self, plan: Plan) -> int:
        """Fewer where they are slow. A sweep needs one at each quarter."""
        count, least = plan.validations or 8, 4 if plan.rung_shares else 2
        affordable = MOST_VALIDATION_SHARE * self.clock.seconds / (self.validation_seconds or 1e-9)
        return min(count, max(int(affordable), least)) if self.is_measuring else count

    def _steps_that_fit(self, plan: Plan, step: int) -> float:
        left, each, validation = self.clock.left, self._step_seconds(), self.validation_seconds
        if validation is None:
            return (1 - UNMEASURED_VALIDATION_SHARE) * left / each
        if every := plan.settings.checkpoint_every:
            return (left - validation) / (each + validation / every)
        count = plan.validations or 8
        return (left - validation * (count - int(count * plan.share_done(step)))) / each

    def review(
        self, plan: Plan, step: int, timing: tuple[int, float], validation_seconds: float | None
    ) -> dict[str, float]:
        """From the steps since the last review and their seconds, the metrics of the schedule."""
        self.timings.append(timing)
        self.validation_seconds = validation_seconds or self.validation_seconds
        plan = replace(plan, validations=self._validations(plan))
        steps, share, fitting = plan.steps, plan.share_done(step), self._steps_that_fit(plan, step)
        if step < steps and (self.is_measuring or step + fitting < steps):
            steps = min(step + max(int(AIM * fitting), 1), self.most_steps)
        if self.is_measuring and not validation_seconds:
            share = step / steps
        self.is_measuring &= not validation_seconds
        return {
            "planned_steps": steps,
            "planned_validations": plan.validations or 8,
            "budget_share": share,
            "budget_seconds": self.clock.seconds,
            "wall_seconds": self.clock.spent,
        } | ({"validation_seconds": validation_seconds} if validation_seconds else {})
