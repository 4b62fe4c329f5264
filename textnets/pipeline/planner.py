"""How a budget is shared among the pipeline's stages. It computes, and measures nothing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from textnets.runs.forecast import (
    BYTES_PER_WORD,
    FEATURE_BYTES,
    MOST_PASSES,
    STARTING_SECONDS,
    WORDS_PER_CORE_SECOND,
    Forecast,
    StageForecast,
    checkpoint_bytes,
    sentiment_warnings,
    trial_seconds,
    word_vector_seconds,
)

PREPARE, LM_SWEEP, FEATURES = "prepare", "language model sweep", "features"
CLASSIFIER_SWEEP, CLASSIFIER, TEST = "classifier sweep", "classifier", "test"
LANGUAGE_MODEL, PROBE, DICTIONARY, ATLAS = "language model", "probe", "dictionary", "atlas"
THEMES = "themes"
# These are shares of the time that starting workers leaves. The language model takes the rest.
SHARES = {LM_SWEEP: 0.11, FEATURES: 0.05, CLASSIFIER_SWEEP: 0.11, CLASSIFIER: 0.14, TEST: 0.02}
SHARES |= {PROBE: 0.04, DICTIONARY: 0.02, ATLAS: 0.01, THEMES: 0.02}
LONGEST_UNASKED = 24 * 3600
WIDTHS = (64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)
DDP_EFFICIENCY = 0.8
INFERENCE_GAIN = 2  # over the speed of training
PREPARED_BYTES_PER_CORE_SECOND, PEER_BYTES_PER_SECOND = 5e6, 8e5
LEAST_TRIAL_SECONDS, TRIAL_STARTING_SECONDS, LEAST_TRIAL_BYTES = 40, 3, 1_000_000
SEARCH_SECONDS_PER_VALUE = 2e-5  # of a probe, for each document and unit
BYTES_LIKE_A_DICTIONARY_ROW = 6  # A dictionary's row costs as much to train on as these do.
MOST_DICTIONARY_ROWS, MOST_DOCUMENTS = 250_000, 10_000


@dataclass(frozen=True)
class CorpusSize:
    training_rows: int
    training_bytes: int
    test_rows: int
    classes: int
    unprepared_bytes: int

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
    encoder: float | None = None  # of reading, if themes are to use one

    def at_width(self, units: int) -> float:
        """A power law joins the measured widths, and beyond them the work grows as the square."""
        widths, rates = zip(*sorted(self.language_model.items()), strict=True)
        within = math.exp(np.interp(math.log(units), np.log(widths), np.log(rates)))
        return within * min(widths[-1] / units, 1) ** 2


@dataclass(frozen=True)
class Machines:
    workers: int  # of a final run
    gpus: float  # for each
    cores: float  # in all
    trials_at_once: int
    trial_speed: float = 1  # as a share of such a worker's
    starting_seconds: float = STARTING_SECONDS  # of a stage other than a sweep

    @property
    def speedup(self) -> float:
        return max(DDP_EFFICIENCY * self.workers, 1)

    def __str__(self) -> str:
        return f"{self.workers} {'GPU' if self.gpus else 'CPU'} worker(s)"


@dataclass(frozen=True)
class Wishes:
    """What the spaces and the user's settings say."""

    trials: Mapping[str, int] = field(default_factory=lambda: {LM_SWEEP: 12, CLASSIFIER_SWEEP: 12})
    fixed_trials: tuple[str, ...] = ()  # the sweeps whose number of trials the user gave
    units: int | None = None
    classifier_passes: float = 200
    features: str = "word2vec"
    trains_vectors: bool = True


@dataclass
class Work:
    """What each stage is to do."""

    budget: float
    is_timed: bool  # or else the budget is only the longest that a pipeline takes unasked
    stages: dict[str, StageForecast] = field(default_factory=dict)
    allowed: dict[str, float] = field(default_factory=dict)  # seconds, at most
    trial_bytes: dict[str, int] = field(default_factory=dict)
    passes: float = 1  # over the corpus, at most, for the language model
    units: int = 0
    lm_speed: float = 0
    classifier_rows: int = 0  # that have features
    fit_bytes: int = 0
    validation_rows: int = 0
    test_rows: int = 0
    peer_bytes: int = 0
    probe_documents: int = 0
    dictionary_rows: int = 0
    atlas_documents: int = 0
    themes_documents: int = 0
    is_cut: bool = False  # whether a later submission has made the budget smaller
    # After such a cut, these keep the values with which a run began.
    swept_units: int = 0
    themes_rows: int = 0

    @property
    def themes_dictionary_rows(self) -> int:
        return self.themes_rows or max(2 * self.themes_documents, 3000)


def lstm_parameters(units: int) -> int:
    return 4 * units * (units + 128)


def width_for(speeds: Speeds, worker_seconds: float, most_bytes: float) -> int:
    """The widest model that reads a twentieth of its width in bytes for each of its parameters.

    A wider one would be undertrained. `scripts/compare_widths.py` checks the rule.
    """

    def is_fed(units: int) -> bool:
        read = min(speeds.at_width(units) * worker_seconds, most_bytes)
        return read >= units / 20 * lstm_parameters(units)

    return max(filter(is_fed, WIDTHS), default=WIDTHS[0])


def _between(value: float, least: float, most: float) -> int:
    return round(min(max(value, least), most))


class _Planner:
    def __init__(
        self,
        size: CorpusSize,
        speeds: Speeds,
        machines: Machines,
        wishes: Wishes,
        seconds: float | None,
    ) -> None:
        self.size, self.speeds, self.machines, self.wishes = size, speeds, machines, wishes
        self.work = Work(
            seconds or LONGEST_UNASKED, bool(seconds), passes=MOST_PASSES if seconds else 1
        )
        self.classifier_passes = wishes.classifier_passes if seconds else 1
        self.preparing = size.unprepared_bytes / PREPARED_BYTES_PER_CORE_SECOND / machines.cores
        self.starting = machines.starting_seconds
        on_ray, others = (3, 6) if size.classes > 1 else (2, 4)  # Planning and sweeps need Ray.
        starts = on_ray * STARTING_SECONDS + others * self.starting
        self.spare = max(self.work.budget - self.preparing - starts, self.work.budget / 4)

    def share(self, stage: str) -> float:
        return SHARES[stage] * self.spare

    def add(
        self,
        stage: str,
        seconds: float,
        read: float,
        gpus: float = 0,
        stored: float = 0,
        note: str = "",
        trials: int = 0,
        starting: float | None = None,
    ) -> None:
        starting = starting or self.starting
        seconds, share = seconds + starting, read / self.size.training_bytes
        self.work.allowed[stage] = max(SHARES.get(stage, 0) * self.spare + starting, seconds)
        self.work.stages[stage] = StageForecast(
            stage, seconds, trials, round(read), share, gpus * seconds / 3600, round(stored), note
        )

    def sweep(self, stage: str, speed: float, final_bytes: float, parameters: float) -> None:
        """The trials together read about a third of what the final run will."""
        machines, seconds, trials = self.machines, self.share(stage), self.wishes.trials[stage]
        at_once, speed = machines.trials_at_once, speed * machines.trial_speed
        while stage not in self.wishes.fixed_trials and trials > max(at_once, 2):
            if trial_seconds(seconds, trials, at_once) >= LEAST_TRIAL_SECONDS:
                break
            trials -= 1
        wanted = max(final_bytes / 2 / trials, min(self.size.training_bytes, LEAST_TRIAL_BYTES))
        each = min(wanted, speed * trial_seconds(seconds, trials, at_once))
        self.work.trial_bytes[stage] = math.ceil(each)
        needed = (each / speed + TRIAL_STARTING_SECONDS) / trial_seconds(1, trials, at_once)
        gpus, stored = machines.gpus * min(at_once, trials), trials * checkpoint_bytes(parameters)
        read = each * min(at_once, trials) / trial_seconds(1, trials, at_once)
        self.add(
            stage,
            min(needed, seconds),
            read,
            gpus,
            stored,
            trials=trials,
            starting=STARTING_SECONDS,
        )

    def classifier(self) -> None:
        size, speeds, machines, work = self.size, self.speeds, self.machines, self.work
        speed, cores = speeds.classifier * machines.speedup, machines.cores
        computed = min(size.training_bytes, self.share(FEATURES) / 2 * speeds.features * cores)
        most = self.classifier_passes * computed
        read = min(speed * self.share(CLASSIFIER), most)
        work.classifier_rows = _between(min(read, computed) / size.row_bytes, 1000, math.inf)
        computed = min(work.classifier_rows * size.row_bytes, size.training_bytes)
        words = self.share(FEATURES) / 2 * WORDS_PER_CORE_SECOND * cores / 3
        work.fit_bytes = _between(words * BYTES_PER_WORD, 100_000, 48e6)
        seconds = computed / speeds.features / cores
        if self.wishes.trains_vectors:
            seconds += word_vector_seconds(min(computed, work.fit_bytes), cores)
        stored = computed * FEATURE_BYTES[self.wishes.features]
        self.add(FEATURES, seconds, computed, stored=stored, starting=self.starting / 2)
        self.sweep(CLASSIFIER_SWEEP, speeds.classifier, read, speeds.classifier_parameters)
        trial_rows = work.trial_bytes[CLASSIFIER_SWEEP] / size.row_bytes
        work.validation_rows = _between(trial_rows / 8, 400, 10_000)
        stored = checkpoint_bytes(speeds.classifier_parameters)
        self.add(CLASSIFIER, read / speed, read, machines.gpus * machines.workers, stored)
        rows_a_second, half = (
            INFERENCE_GAIN * speeds.classifier / size.row_bytes,
            self.share(TEST) / 2,
        )
        work.test_rows = _between(half * rows_a_second, 1000, max(size.test_rows, 1))
        work.peer_bytes = _between(half * PEER_BYTES_PER_SECOND, 2e6, min(size.training_bytes, 1e8))
        seconds = work.test_rows / rows_a_second + work.peer_bytes / PEER_BYTES_PER_SECOND
        self.add(TEST, seconds, 0, machines.gpus, starting=self.starting / 2)

    def readers(self) -> None:
        """The stages that read the final language model, with its untrained copy as a control."""
        size, work, gpus = self.size, self.work, self.machines.gpus
        speed = INFERENCE_GAIN * self.speeds.at_width(work.units) / 2
        rows = min(size.training_rows + size.test_rows, MOST_DOCUMENTS)
        each = size.row_bytes / speed + SEARCH_SECONDS_PER_VALUE * work.units
        work.probe_documents = _between(self.share(PROBE) / each, 1500, rows)
        self.add(
            PROBE,
            work.probe_documents * each,
            work.probe_documents * size.row_bytes,
            gpus,
            starting=self.starting / 2,
        )
        words = min(size.training_bytes / BYTES_PER_WORD, MOST_DICTIONARY_ROWS)
        half = self.share(DICTIONARY) / 2
        work.dictionary_rows = _between(half * speed / BYTES_PER_WORD, 30_000, max(words, 1))
        read, stored = work.dictionary_rows * BYTES_PER_WORD, 4 * work.dictionary_rows * work.units
        steps = 2 * MOST_DICTIONARY_ROWS * BYTES_LIKE_A_DICTIONARY_ROW / speed
        self.add(
            DICTIONARY, read / speed + min(steps, max(half, STARTING_SECONDS)), read, gpus, stored
        )
        work.atlas_documents = _between(self.share(ATLAS) / each, 1000, rows)
        read, starting = work.atlas_documents * size.row_bytes, self.starting / 2
        self.add(ATLAS, work.atlas_documents * each, read, gpus, starting=starting)

    def themes(self) -> None:
        """Its dictionary reads about as much again as the search for themes does."""
        size, work = self.size, self.work
        speed = self.speeds.encoder or INFERENCE_GAIN * self.speeds.at_width(work.units)
        each, rows = 2 * size.row_bytes / speed, min(size.training_rows + size.test_rows, 100_000)
        work.themes_documents = _between(self.share(THEMES) / each, 1500, rows)
        seconds, read = (
            work.themes_documents * each + self.starting / 2,
            work.themes_documents * size.row_bytes,
        )
        self.add(THEMES, seconds, read, self.machines.gpus)

    def plan(self) -> Work:
        size, speeds, machines, work = self.size, self.speeds, self.machines, self.work
        most = work.passes * size.training_bytes
        stored = size.unprepared_bytes / 2
        self.add(PREPARE, self.preparing, 0, 0, stored, "and planning", starting=STARTING_SECONDS)
        expected = self.spare * (1 - sum(SHARES.values())) * machines.speedup
        work.units = self.wishes.units or width_for(speeds, expected, most)
        work.lm_speed = speeds.at_width(work.units) * machines.speedup
        narrow = min(work.units, 512)
        final_bytes = min(speeds.at_width(work.units) * expected, most)
        self.sweep(LM_SWEEP, speeds.at_width(narrow), final_bytes, lstm_parameters(narrow))
        if size.classes > 1:
            self.classifier()
        self.add(LANGUAGE_MODEL, 0, 0)  # This keeps its place in the order.
        self.readers()
        self.themes()
        left = work.budget - sum(stage.seconds for stage in work.stages.values())
        read = min(work.lm_speed * max(left, work.budget / 8), most)
        gpus, stored = (
            machines.gpus * machines.workers,
            checkpoint_bytes(lstm_parameters(work.units)),
        )
        self.add(LANGUAGE_MODEL, read / work.lm_speed, read, gpus, stored, f"{work.units} units")
        return work


def plan_work(
    size: CorpusSize, speeds: Speeds, machines: Machines, wishes: Wishes, seconds: float | None
) -> Work:
    """Without `seconds`, each final model makes one pass, as far as a day allows."""
    return _Planner(size, speeds, machines, wishes, seconds).plan()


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
    return Forecast(total, seconds, str(machines), stages, warnings)
