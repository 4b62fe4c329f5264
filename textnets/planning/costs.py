"""The one cost model: it turns work and a placement of workers into seconds.

`train` and `tune` are plans of one or two stages, and `pipeline` is a plan of many.
"""

import math
from dataclasses import dataclass, field, replace

from rich.filesize import decimal

from textnets.features.fitting.vectors import ONE_THREAD_WORDS, passes_over
from textnets.io.progress import spoken
from textnets.models.settings import Settings
from textnets.planning.speed import CPU_BATCH, GPU_BATCH
from textnets.training.communication import BYTES_PER_WEIGHT, Links, waiting_seconds
from textnets.training.pacing import MOST_VALIDATION_SHARE
from textnets.training.tasks.next_byte import VALIDATION_BYTES

SENTIMENT_UNIT_BYTES = 2_500_000_000  # after which Puri et al. 2018's best unit is 75% accurate
STARTING_SECONDS = 18  # to start a stage's workers, and to register its model
STARTING_HERE_SECONDS = 3  # for a stage that runs in this process
SHARE_THAT_TRIALS_RUN = 0.6  # of their budgets, on average, since weak ones are stopped
MOST_PASSES = 8  # over a corpus, to fill a language model's time
SPARE_STEPS = 2  # A timed run may take this many times its forecast steps, if they fit.
WORDS_PER_CORE_SECOND, BYTES_PER_WORD = 150_000, 5.5  # in training word vectors
FEATURE_BYTES = {"tokens": 10.5, "tfidf": 0.8, "word2vec": 2, "encoder": 2.5}  # for a byte of text
TRIAL_STARTING_SECONDS = 3
INFERENCE_GAIN = 2  # over the speed of training
VALIDATED_BYTES = 8 * VALIDATION_BYTES  # in all of a run's validations
# A step costs as much as this many further rows would. The GPU's figure is from cuDNN on an H100.
CPU_OVERHEAD_ROWS, GPU_OVERHEAD_ROWS = 8, 128
WORTHWHILE_SHARE = 0.85  # of the best speed. Workers that add no more than the rest are not used.


@dataclass(frozen=True)
class StageForecast:
    name: str
    seconds: float
    trials: int = 0
    bytes: int = 0  # of text that it reads
    share_of_corpus: float = 0  # those bytes, over the training split's
    gpu_hours: float = 0
    storage_bytes: int = 0
    note: str = ""

    def lasting(self, seconds: float) -> "StageForecast":
        """Returns the forecast for the same stage at the same speed, in another length of time."""
        factor = seconds / self.seconds if self.seconds else 1
        return replace(
            self,
            seconds=seconds,
            bytes=round(self.bytes * factor),
            share_of_corpus=self.share_of_corpus * factor,
            gpu_hours=self.gpu_hours * factor,
        )


@dataclass(frozen=True)
class Forecast:
    seconds: float
    budget_seconds: float | None
    workers: str
    stages: list[StageForecast]
    warnings: list[str] = field(default_factory=list)
    gpus: float = 0  # the most that any stage holds

    def lines(self) -> list[str]:
        rows = [("stage", "trials", "reads", "of the corpus", "time", "GPU-hours", "storage", "")]
        rows += [
            (
                stage.name,
                str(stage.trials or ""),
                decimal(stage.bytes) if stage.bytes else "",
                f"{100 * stage.share_of_corpus:.3g}%" if stage.share_of_corpus else "",
                spoken(stage.seconds),
                f"{stage.gpu_hours:.2f}",
                decimal(stage.storage_bytes) if stage.storage_bytes else "",
                stage.note,
            )
            for stage in self.stages
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        budget = f", of a budget of {spoken(self.budget_seconds)}" if self.budget_seconds else ""
        total = f"In all about {spoken(self.seconds)}{budget}, on {self.workers}."
        total += f" No stage holds more than {self.gpus:g} GPU(s)." if self.gpus else ""
        return [*table, total, *self.warnings]


def sentiment_warnings(bytes_read: float) -> list[str]:
    if bytes_read > SENTIMENT_UNIT_BYTES / 2:
        return []
    return [
        "This is far too little for a single sentiment unit. The language model will read "
        f"{decimal(round(bytes_read))}, and that needs {decimal(SENTIMENT_UNIT_BYTES)} or more."
    ]


def trial_seconds(seconds: float, trials: int, at_once: int) -> float:
    """Each trial's budget, such that the last ones can still run to their end."""
    rounds = max(trials / at_once - 1, 0)
    return seconds / (1 + SHARE_THAT_TRIALS_RUN * rounds)


def trains_vectors(settings: Settings) -> bool:
    return bool(
        settings.features and settings.features.kind == "word2vec" and not settings.features.vectors
    )


def word_vector_seconds(text_bytes: float, cores: float) -> float:
    words = text_bytes / BYTES_PER_WORD
    threads = cores if words > ONE_THREAD_WORDS else 1
    return words * passes_over(words) / WORDS_PER_CORE_SECOND / threads


def checkpoint_bytes(parameters: float) -> int:
    """Up to four checkpoints with the optimiser's state, and the registered model."""
    return math.ceil(4 * parameters * (4 * 3 + 1))


@dataclass(frozen=True)
class Training:
    """The work of one run."""

    speed: float  # in bytes of text a second, on one worker
    parameters: float
    rows: int  # in a step
    step_bytes: float
    read: float  # bytes, in all


@dataclass(frozen=True)
class Machines:
    workers: int  # of a run that is no trial
    gpus: float  # for each
    cores: float  # in all
    trials_at_once: int
    trial_speed: float = 1  # as a multiple of one such worker's
    starting_seconds: float = STARTING_SECONDS  # of a stage other than a sweep
    trial_workers: int = 1
    workers_per_node: float = math.inf
    links: Links = field(default_factory=Links)

    @property
    def nodes(self) -> int:
        return max(math.ceil(self.workers / self.workers_per_node), 1)

    def speed_of(self, work: Training) -> float:
        """Returns the bytes a second of all workers together, with their communication."""
        overhead, measured = (
            (GPU_OVERHEAD_ROWS, GPU_BATCH) if self.gpus else (CPU_OVERHEAD_ROWS, CPU_BATCH)
        )

        def efficiency(rows: float) -> float:
            return min(rows, measured) / (min(rows, measured) + overhead)

        each = work.speed * efficiency(work.rows / self.workers) / efficiency(work.rows)
        seconds, size = work.step_bytes / each / self.workers, BYTES_PER_WEIGHT * work.parameters
        if self.workers > self.nodes:
            seconds += 2 * size / self.links.within_node  # Muon sends as much as DDP does.
        if self.nodes > 1:
            exchange = size / self.links.between_nodes
            seconds += waiting_seconds(seconds, exchange, work.read / work.step_bytes)
        return work.step_bytes / seconds

    def helpful_workers(self, work: Training) -> int:
        """Returns the fewest workers that are nearly as fast as any number up to ours."""
        counts = sorted({self.workers, *(2**n for n in range(self.workers.bit_length()))})
        speeds = {count: replace(self, workers=count).speed_of(work) for count in counts}
        return next(n for n, x in speeds.items() if x >= WORTHWHILE_SHARE * max(speeds.values()))

    def limited_to(self, workers: int) -> "Machines":
        """On GPUs the trials are limited too, since the plan's GPUs are all that it may hold."""
        at_once = min(self.trials_at_once, workers) if self.gpus else self.trials_at_once
        return replace(self, workers=workers, trials_at_once=at_once)

    def idle_warnings(self, work: Training) -> list[str]:
        if (helpful := self.helpful_workers(work)) == self.workers:
            return []
        return [
            f"More than {helpful} worker(s) cannot help much here, since they would wait for the "
            f"network or have too few rows each. Save the rest with --workers {helpful}."
        ]

    def __str__(self) -> str:
        workers = f"{self.workers} {'GPU' if self.gpus else 'CPU'} worker(s)"
        if self.nodes == 1:
            return workers
        assumed = ", assuming 5 Gbit/s between them" if self.links == Links() else ""
        return f"{workers} on {self.nodes} nodes{assumed}"


@dataclass(frozen=True)
class Costs:
    """Every `speed` is in bytes of text a second on one worker, and `read` is in bytes of text."""

    machines: Machines
    training_bytes: int

    def stage(
        self, name: str, seconds: float, read: float, workers: float = 0, stored: float = 0
    ) -> StageForecast:
        """`seconds` includes starting, and `workers` are those that hold GPUs meanwhile."""
        gpu_hours = seconds / 3600 * self.machines.gpus * workers
        share = read / self.training_bytes
        return StageForecast(name, seconds, 0, round(read), share, gpu_hours, round(stored))

    def features(self, read: float, speed: float, kind: str | None, fitted: float) -> StageForecast:
        """`speed` is one core's, and word vectors are trained on `fitted` bytes."""
        cores = self.machines.cores
        seconds = read / speed / cores + (word_vector_seconds(fitted, cores) if fitted else 0)
        stored = read * FEATURE_BYTES[kind] if kind else 0
        return self.stage("features", seconds + self.machines.starting_seconds / 2, read, 0, stored)

    def training(self, name: str, work: Training, most: float = math.inf) -> StageForecast:
        """The run reads less if it would train and validate for more than `most` seconds."""
        machines, speed = self.machines, self.machines.speed_of(work)
        validating = min(VALIDATED_BYTES / INFERENCE_GAIN / speed, MOST_VALIDATION_SHARE * most)
        read = min(work.read, (most - validating) * speed)
        seconds = read / speed + validating + machines.starting_seconds
        return self.stage(name, seconds, read, machines.workers, checkpoint_bytes(work.parameters))

    def trial_bytes(self, trials: int, speed: float, seconds: float) -> float:
        """Returns what each trial can read in a sweep of that length."""
        machines = self.machines
        return (
            speed * machines.trial_speed * trial_seconds(seconds, trials, machines.trials_at_once)
        )

    def sweep(
        self, name: str, trials: int, each: float, speed: float, parameters: float, most: float
    ) -> StageForecast:
        """Each trial is to read `each`, and all of them have at most `most` seconds."""
        machines, each = self.machines, min(each, self.trial_bytes(trials, speed, most))
        rounds = 1 / trial_seconds(1, trials, machines.trials_at_once)
        needed = (each / speed / machines.trial_speed + TRIAL_STARTING_SECONDS) * rounds
        at_once = min(machines.trials_at_once, trials)
        forecast = self.stage(
            name,
            min(needed, most) + STARTING_SECONDS,
            each * at_once * rounds,
            at_once * machines.trial_workers,
            trials * checkpoint_bytes(parameters),
        )
        return replace(forecast, trials=trials)
