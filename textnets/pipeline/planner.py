"""What a stage is, and how a budget is shared among the stages. It measures nothing."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from textnets.planning.costs import (
    MOST_PASSES,
    STARTING_SECONDS,
    Costs,
    Forecast,
    Machines,
    StageForecast,
    Training,
    sentiment_warnings,
    trial_seconds,
)
from textnets.runs.record import RunKind
from textnets.training.plan import batch_for_bytes

if TYPE_CHECKING:
    from textnets.pipeline.runner import StageRun

PREPARE = "prepare"
LANGUAGE_MODEL = "language model"  # It takes the time that the other stages leave.
LONGEST_UNASKED = 24 * 3600
WIDTHS = (64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)
USUAL_WINDOW = 64  # bytes in a row of a language model's batch
PREPARED_BYTES_PER_CORE_SECOND = 5e6
LEAST_TRIAL_SECONDS, LEAST_TRIAL_BYTES = 40, 1_000_000
Sizes = dict[str, Any]  # numbers that say how much a stage does, under names of its own
Estimate = tuple[StageForecast, Sizes]


@dataclass(frozen=True, kw_only=True)
class Stage:
    name: str
    needs: str | None = None  # the stage whose model it reads. If that changes, it runs again.
    share: float  # of the time that starting workers leaves
    starts: float = 1  # how often it starts workers
    applies: Callable[["Planner"], bool] = lambda _plan: True  # or else the plan leaves it out
    estimate: Callable[["Planner", "Stage"], Estimate]
    # It returns its part of the pipeline's JSON. Without one, the next stage does its work.
    run: Callable[["StageRun"], Mapping[str, Any]] | None
    trains: tuple[RunKind, str] | None = (
        None  # the kind of its run, and the end of its model's name
    )
    reads_encoder: bool = False  # in place of the model of `needs`, if the user names one
    free_sizes: tuple[str, ...] = ()  # those that may shrink after its run has begun
    folder: str = ""  # of its report
    files: tuple[str, ...] = ()
    summary: str = ""  # a template for its part of index.html
    place: int = 100  # of that part. What was found comes before how the models were trained.

    @property
    def is_sweep(self) -> bool:
        return bool(self.trains and self.trains[0] == "sweep")


def helper_of(stage: Stage, stages: Sequence[Stage]) -> str | None:
    """Returns the stage without a run of its own whose work `stage` does, if there is one."""
    return next((own.name for own in stages if own.name == stage.needs and not own.run), None)


@dataclass(frozen=True)
class CorpusSize:
    training_rows: int
    training_bytes: int
    test_rows: int
    classes: int
    unprepared_bytes: int
    is_rated: bool = False

    @property
    def has_labels_or_ratings(self) -> bool:
        return self.classes > 1 or self.is_rated

    @property
    def row_bytes(self) -> float:
        return self.training_bytes / self.training_rows


@dataclass(frozen=True)
class Speeds:
    """In bytes of text a second, for one of the final runs' workers."""

    language_model: Mapping[int, float]  # at two widths or more
    classifier: float
    features: float = 1.2e6  # on one core
    classifier_parameters: int = 0
    token_classifier: float | None = None  # if the pipeline is to train one
    encoder: float | None = None  # of reading, if themes are to use one

    @property
    def training(self) -> float:
        """Returns one figure, by which the slowest of several workers is told."""
        return min(self.language_model.values())

    def at_width(self, units: int) -> float:
        """A power law joins the measured widths, and beyond them the work grows as the square."""
        widths, rates = zip(*sorted(self.language_model.items()), strict=True)
        within = math.exp(np.interp(math.log(units), np.log(widths), np.log(rates)))
        return within * min(widths[-1] / units, 1) ** 2


@dataclass(frozen=True)
class UserConstraints:
    """What the spaces and the user's settings say. Sweeps are known by their model's name."""

    trials: Mapping[str, int] = field(default_factory=lambda: {"lm": 12, "classifier": 12})
    fixed_trials: tuple[str, ...] = ()  # the sweeps whose number of trials the user gave
    units: int | None = None
    classifier_passes: float = 200
    features: str = "word2vec"
    trains_vectors: bool = True
    classifier_has_units: bool = True
    token_passes: float = 4  # of the token classifier's recipe


@dataclass
class Work:
    """What each stage is to do."""

    budget: float
    is_timed: bool  # or else the budget is only the longest that a pipeline takes unasked
    stages: dict[str, StageForecast] = field(default_factory=dict)
    allowed: dict[str, float] = field(default_factory=dict)  # seconds, at most
    sizes: dict[str, Sizes] = field(default_factory=dict)
    is_cut: bool = False  # whether a later submission has made the budget smaller
    workers: int | None = None  # of the final runs. Journals of older releases lack it.


def lstm_parameters(units: int) -> int:
    return 4 * units * (units + 128)


def width_for(bytes_read: Callable[[int], float]) -> int:
    """The widest model that reads a twentieth of its width in bytes for each of its parameters.

    A wider one would be undertrained. `scripts/compare_widths.py` checks the rule.
    """

    def is_fed(units: int) -> bool:
        return bytes_read(units) >= units / 20 * lstm_parameters(units)

    return max(filter(is_fed, WIDTHS), default=WIDTHS[0])


def between(value: float, least: float, most: float) -> int:
    return round(min(max(value, least), most))


class Planner:
    """Plans for one budget. Without `seconds`, each final model makes one pass, or takes a day."""

    def __init__(
        self,
        stages: Sequence[Stage],
        size: CorpusSize,
        speeds: Speeds,
        machines: Machines,
        constraints: UserConstraints,
        seconds: float | None,
    ) -> None:
        self.size, self.speeds, self.machines, self.constraints = (
            size,
            speeds,
            machines,
            constraints,
        )
        self.stages = [stage for stage in stages if stage.applies(self)]
        self.shares = {stage.name: stage.share for stage in stages}
        self.costs = Costs(machines, size.training_bytes)
        self.work = Work(seconds or LONGEST_UNASKED, bool(seconds), workers=machines.workers)
        self.passes = MOST_PASSES if seconds else 1  # of the language model, at most
        preparing = size.unprepared_bytes / PREPARED_BYTES_PER_CORE_SECOND / machines.cores
        self.preparing = preparing + STARTING_SECONDS
        taken = self.preparing + sum(map(self.starting, self.stages))
        self.spare = max(self.work.budget - taken, self.work.budget / 4)

    def starting(self, stage: Stage) -> float:
        return STARTING_SECONDS if stage.is_sweep else stage.starts * self.machines.starting_seconds

    def seconds_for(self, stage: str) -> float:
        """Returns a stage's share of the time, without its starting."""
        return self.shares[stage] * self.spare

    @property
    def _lm_seconds(self) -> float:
        return self.spare * (1 - sum(self.shares.values()))

    def language_model(self, units: int) -> Training:
        """Returns the final run's work, if nothing but its passes and its workers limited it."""
        speed, most = self.speeds.at_width(units), self.passes * self.size.training_bytes
        read = min(speed * self.machines.workers * self._lm_seconds, most)
        rows = batch_for_bytes(read, USUAL_WINDOW)
        return Training(speed, lstm_parameters(units), rows, rows * USUAL_WINDOW, read)

    def lm_bytes(self, units: int) -> float:
        work = self.language_model(units)
        return min(self.machines.speed_of(work) * self._lm_seconds, work.read)

    @cached_property
    def units(self) -> int:
        return self.constraints.units or width_for(self.lm_bytes)

    def documents(self, stage: Stage, seconds_each: float, least: int, most: int) -> int:
        """Returns how many documents fit into the stage's share of the time."""
        rows = min(self.size.training_rows + self.size.test_rows, most)
        return between(self.seconds_for(stage.name) / seconds_each, least, rows)

    def reading(
        self, stage: Stage, seconds: float, read: float, stored: float = 0
    ) -> StageForecast:
        """Returns the forecast for work on one worker."""
        return self.costs.stage(stage.name, seconds + self.starting(stage), read, 1, stored)

    def sweep(self, stage: Stage, speed: float, final_bytes: float, parameters: float) -> Estimate:
        """The trials together read about a third of what the final run will."""
        assert stage.trains
        costs, seconds = self.costs, self.seconds_for(stage.name)
        trials = self.constraints.trials[stage.trains[1]]
        fewest = max(self.machines.trials_at_once, 2)
        while stage.trains[1] not in self.constraints.fixed_trials and trials > fewest:
            if trial_seconds(seconds, trials, self.machines.trials_at_once) >= LEAST_TRIAL_SECONDS:
                break
            trials -= 1
        wanted = max(final_bytes / 2 / trials, min(self.size.training_bytes, LEAST_TRIAL_BYTES))
        each = min(wanted, costs.trial_bytes(trials, speed, seconds))
        forecast = costs.sweep(stage.name, trials, each, speed, parameters, seconds)
        return forecast, {"trial_bytes": math.ceil(each)}

    def plan(self) -> Work:
        work = self.work
        prepare = self.costs.stage(PREPARE, self.preparing, 0, 0, self.size.unprepared_bytes / 2)
        work.stages[PREPARE] = replace(prepare, note="and planning")
        work.allowed[PREPARE] = self.preparing
        for stage in sorted(self.stages, key=lambda stage: stage.name == LANGUAGE_MODEL):
            forecast, work.sizes[stage.name] = stage.estimate(self, stage)
            work.stages[stage.name] = forecast
            own_share = self.seconds_for(stage.name) + self.starting(stage)
            work.allowed[stage.name] = max(own_share, forecast.seconds)
        order = PREPARE, *(stage.name for stage in self.stages)
        work.stages = {name: work.stages[name] for name in order}
        return work


def plan_warnings(
    stages: Sequence[StageForecast], budget: float, can_raise_time: bool = True
) -> list[str]:
    warnings = sentiment_warnings(next(s.bytes for s in stages if s.name == LANGUAGE_MODEL))
    if can_raise_time and sum(stage.seconds for stage in stages) > 1.1 * budget:
        warnings.append("The stages cannot be made small enough for this budget. Raise --time.")
    return warnings


def forecast_of(
    work: Work, machines: Machines, seconds: float | None, can_raise_time: bool = True
) -> Forecast:
    stages = list(work.stages.values())
    total = sum(stage.seconds for stage in stages)
    warnings = plan_warnings(stages, work.budget, can_raise_time)
    gpus = math.ceil(machines.workers * machines.gpus)
    return Forecast(total, seconds, str(machines), stages, warnings, gpus)
