"""Fitting a run's schedule into a budget of wall-clock time.

Until its first validation, a run measures its workers and sets its number of steps from that. From
then on the number only falls, if the run gets behind. Every logged step records the schedule, so a
checkpoint holds it and a resumed run follows it. A new run with too little time to learn is
refused before its first checkpoint.
"""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from textnets.io.progress import spoken
from textnets.training.plan import Plan

logger = logging.getLogger(__name__)

Metrics = Mapping[str, float]
AIM = 0.98  # of the time that is left, so that a small delay changes nothing
UNMEASURED_VALIDATION_SHARE, MOST_VALIDATION_SHARE = 0.1, 0.1
MOST_SECONDS_UNSAVED = 600
LEAST_STEPS, ADVISED_STEPS = 20, 200
LEAST_TRAINING_SHARE = 0.1  # of a budget, unless half of the schedule fits into less
GRANTED_SHARE = 0.25  # of its budget, for which a run that may overrun always trains
TOO_LITTLE_TIME = "There is too little time to train"


@dataclass(frozen=True)
class Clock:
    seconds: float
    origin: float  # the `time.time()` at which it would have started, had the run never stopped
    may_overrun: bool = False  # instead of being refused, if its time is gone before it trains
    # A `--time` of `overhead + stretch * seconds` gives a clock of `seconds`.
    overhead: float = 0
    stretch: float = 1

    @classmethod
    def started(cls, seconds: float, spent: float = 0) -> "Clock":
        return cls(seconds, time.time() - spent)

    def having_spent(self, spent: float) -> "Clock":
        return replace(self, origin=time.time() - spent)

    def time_option(self, seconds: float) -> str:
        """Returns the value of `--time` under which this clock would have `seconds`."""
        whole = self.overhead + self.stretch * seconds
        return f"{math.ceil(whole)}s" if whole < 300 else f"{math.ceil(whole / 60)}m"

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
        self.least_steps = 0 if validated else min(LEAST_STEPS, most_steps)
        self.is_on_probation = not validated
        self.starting_seconds = 0.0  # up to the end of the first step

    def _note_start(self) -> None:
        clock, granted = self.clock, GRANTED_SHARE * self.clock.seconds
        if clock.may_overrun and clock.left < granted:
            logger.warning(
                "Starting this run took %s, so it will go past its share of the time.",
                spoken(clock.spent),
            )
            self.clock = clock.having_spent(clock.seconds - granted)
        self.starting_seconds = self.clock.spent

    def refusal(self, plan: Plan, step: int, has_validated: bool) -> str | None:
        """After a review, says why a new run cannot be worth registering, if it cannot.

        It is judged at its first validation or when its time ends, but never by its first step.
        """
        clock = self.clock
        is_due = step > 1 and (has_validated or clock.left <= 0)
        if clock.may_overrun or not (self.is_on_probation and is_due):
            return None
        self.is_on_probation = False
        plan = replace(plan, validations=self._validations(plan))
        reachable = step + max(int(self._steps_that_fit(plan, step)), 1)
        began_late = self.starting_seconds > (1 - LEAST_TRAINING_SHARE) * clock.seconds
        if reachable >= self.least_steps and not (began_late and reachable < self.most_steps / 2):
            return None
        besides_steps = 1.5 * self.starting_seconds + 8 * (self.validation_seconds or 0)
        least, whole = (
            clock.time_option(besides_steps + steps * self._step_seconds())
            for steps in (min(ADVISED_STEPS, 2 * self.most_steps), self.most_steps)
        )
        return (
            f"{TOO_LITTLE_TIME}: after the features, the wait for workers and their start, only "
            f"{reachable:,} of {self.most_steps:,} steps would fit. Give it --time {least} or more"
            + (f"; all its steps need about {whole}. " if self.most_steps > ADVISED_STEPS else ". ")
            + "Any features that it has computed are kept."
        )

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
        if self.is_on_probation and not self.timings:
            self._note_start()
        self.timings.append(timing)
        self.validation_seconds = validation_seconds or self.validation_seconds
        plan = replace(plan, validations=self._validations(plan))
        steps, share, fitting = plan.steps, plan.share_done(step), self._steps_that_fit(plan, step)
        if step < steps and (self.is_measuring or step + fitting < steps):
            steps = min(max(step + int(AIM * fitting), step + 1, self.least_steps), self.most_steps)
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
