"""Budgets in time, on a clock that only steps and validations move."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from tests.support import ONE_CPU
from textnets.config.recipes import load_settings
from textnets.errors import UserError
from textnets.io.progress import seconds_of
from textnets.training import loop, pacing
from textnets.training.pacing import Clock
from textnets.training.plan import Plan

PLAN = Plan.of(load_settings("char-lstm", {"train.max_steps": 100_000}), 100, 10**9)


class Slow:
    """A learner whose steps take `step_seconds(number)`."""

    guessing_loss, local_steps = 5, 1

    def __init__(self, monkeypatch, step_seconds, validation_seconds=1):
        self.now, self.step_seconds, self.rates = 0, step_seconds, {}
        self.validation_seconds = validation_seconds
        self.objective = SimpleNamespace(model=None, validators=[self.validate])
        clock = SimpleNamespace(time=lambda: self.now, perf_counter=lambda: self.now)
        for module in (loop, pacing):
            monkeypatch.setattr(module, "time", clock)

    def step(self, number, rate_factor):
        self.now += self.step_seconds(number)
        self.rates[number] = rate_factor
        return torch.tensor(1.0)

    def synchronise(self):
        pass

    def validate(self, _model):
        self.now += self.validation_seconds
        return {"val_bits_per_byte": 1 / self.now}

    def run(self, seconds, history=(), plan=PLAN, waited=0, may_overrun=False):
        spent = waited + (history[-1].metrics["wall_seconds"] if history else 0)
        clock = replace(Clock.started(seconds, spent), may_overrun=may_overrun)
        reports = loop.fit(self, plan, ONE_CPU, history, clock)
        return [*history, *(report for report in reports if report.metrics)]


@pytest.mark.parametrize(
    ("step_seconds", "validation_seconds"),
    [(lambda n: 0.1, 1), (lambda n: 0.1 if n else 9, 40), (lambda n: 0.1 if n < 2000 else 0.3, 1)],
    ids=["steady", "slow to start and validate", "falling behind"],
)
def test_a_run_ends_in_time_with_its_rate_decayed(step_seconds, validation_seconds, monkeypatch):
    learner = Slow(monkeypatch, step_seconds, validation_seconds)
    last = learner.run(600)[-1]
    assert 550 < learner.now < 612 and last.validated and last.step == last.metrics["planned_steps"]
    rates = list(learner.rates.values())[len(learner.rates) // 3 :]
    assert rates == sorted(rates, reverse=True) and rates[-1] < 0.05


def test_a_resumed_run_follows_the_recorded_schedule_and_counts_its_time(monkeypatch):
    history = (whole := Slow(monkeypatch, lambda n: 0.125)).run(600)
    third = [at for at, report in enumerate(history) if report.validated][2]
    (resumed := Slow(monkeypatch, lambda n: 0.125)).run(600, history[: third + 1])
    assert resumed.rates == {n: x for n, x in whole.rates.items() if n >= history[third].step}
    assert resumed.now == pytest.approx(whole.now - history[third].metrics["wall_seconds"])


def test_only_more_time_carries_a_finished_run_on(monkeypatch):
    history = (learner := Slow(monkeypatch, lambda n: 0.1)).run(100)
    assert learner.run(100, history) == history
    assert learner.run(300, history)[-1].step == pytest.approx(3 * history[-1].step, rel=0.1)


def test_less_time_ends_a_resumed_run_sooner(monkeypatch):
    history = Slow(monkeypatch, lambda n: 0.1).run(600)
    second = [at for at, report in enumerate(history) if report.validated][1]
    last = Slow(monkeypatch, lambda n: 0.1).run(300, history[: second + 1])[-1]
    assert last.validated and 270 < last.metrics["wall_seconds"] < 306


def test_time_only_shortens_another_budget(monkeypatch):
    assert Slow(monkeypatch, lambda n: 0.1).run(600, plan=replace(PLAN, steps=50))[-1].step == 50


@pytest.mark.parametrize(
    ("waited", "step_seconds"),
    [
        (900, lambda n: 0.1),
        (580, lambda n: 0.1),
        (0, lambda n: 0.1 if n else 700),
        (0, lambda n: 50),
    ],
    ids=["no time left", "a sliver left", "a slow start", "slow steps"],
)
def test_a_new_run_with_too_little_time_is_told_how_much_is_enough(
    waited, step_seconds, monkeypatch
):
    with pytest.raises(UserError, match="too little time") as refusal:
        Slow(monkeypatch, step_seconds).run(600, waited=waited)
    advised = seconds_of(re.search(r"--time (\w+)", str(refusal.value))[1])
    assert Slow(monkeypatch, step_seconds).run(advised, waited=waited)[-1].step >= 150


def test_a_slow_first_step_does_not_end_a_run_that_has_time(monkeypatch):
    assert Slow(monkeypatch, lambda n: 0.01 if n else 6, 0.1).run(12)[-1].step > 400


def test_a_late_start_is_no_fault_if_the_schedule_still_fits(monkeypatch):
    learner = Slow(monkeypatch, lambda n: 0.1)
    assert learner.run(600, plan=replace(PLAN, steps=200), waited=550)[-1].step == 200


def test_a_run_that_has_trained_ends_in_order_when_resumed_with_no_time(monkeypatch):
    history = Slow(monkeypatch, lambda n: 0.1).run(600)
    first = next(at for at, report in enumerate(history) if report.validated)
    last = Slow(monkeypatch, lambda n: 0.1).run(600, history[: first + 1], waited=900)[-1]
    assert last.validated and last.metrics["budget_share"] == 1
    assert last.step < history[first].step + 100


def test_a_run_that_may_overrun_trains_for_a_quarter_of_its_time(monkeypatch):
    last = (learner := Slow(monkeypatch, lambda n: 0.1)).run(600, waited=900, may_overrun=True)[-1]
    assert last.validated and last.step > 1200 and learner.now < 155


def test_durations():
    assert list(map(seconds_of, ["90s", "15m", "1h30m", "2 hours", "0.5d", 7])) == [
        *(90, 900, 5400, 7200, 43_200, 7)
    ]
    for wrong in ("15", "soon", "0m", "-1h", "5ms", -3):
        with pytest.raises(UserError, match="such as 90s"):
            seconds_of(wrong)
