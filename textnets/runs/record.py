"""What `run.json` holds: what a run is, how far it has come, and what it registered."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from textnets.models.provenance import CorpusFacts, ValidationFacts, WatchFacts
from textnets.models.settings import Values
from textnets.models.tasks import Metric
from textnets.records import optional
from textnets.training.implementation_choice import Hardware

RunKind = Literal["train", "sweep", "trial", "cell"]


class Status(StrEnum):
    RUNNING = "running"  # The next command of its name marks a killed run as interrupted.
    FINISHED = "finished"
    STOPPED = "stopped"  # early, by a sweep
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    UNKNOWN = "unknown"  # from a release that kept no status

    @property
    def can_go_on(self) -> bool:
        """Returns whether a trial with this status is trained further when its sweep resumes."""
        return self in (Status.RUNNING, Status.INTERRUPTED)


@dataclass(frozen=True)
class TrialResult:
    trial: int
    status: Status
    score: float | None
    steps: int
    settings: Values  # those that were drawn
    run_id: str
    error: str | None
    # These are by the share of the budget, such as "25%", as far as the trial came.
    scores_by_share: dict[str, float] = field(default_factory=dict)
    seconds_by_share: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class RunResult:
    """A registered version, as `train`, `tune` and `models register` return it."""

    model: str
    champion: bool
    champion_note: str | None
    run_id: str
    kind: str
    task: str
    corpus: str | None = optional()
    test_rows: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    validation: ValidationFacts | None = optional()
    beats_majority: bool | None = optional()
    best_step: int | None = optional()
    watch_picture: str | None = optional()
    trials: list[TrialResult] | None = optional()
    resumed_from_step: int | None = optional()
    report: str | None = optional()  # a sweep's page
    best_recipe: str | None = optional()


@dataclass(frozen=True)
class RunRecord:
    """Enough to resume the run, and to register its best checkpoint without the corpus."""

    kind: RunKind
    name: str
    status: Status
    values: Values
    metric: Metric
    corpus: CorpusFacts
    steps: int | None = None
    seconds: float | None = None  # its budget in time
    # These belong to a sweep with such a budget.
    trial_seconds: float | None = None
    spent_seconds: float = 0
    # These say what it is scored on.
    validation: ValidationFacts | None = None
    watched: WatchFacts | None = None
    # These are the folders that it reads, relative to the storage.
    features: str | None = None
    parent: str | None = None
    texts: str | None = None
    # These belong to a trial.
    number: int | None = None
    drawn: Values = field(default_factory=dict)
    error: str | None = None
    hardware: Hardware | None = None
    result: RunResult | None = None
    store: str | None = None  # where the result is registered

    @property
    def folders_read(self) -> set[str]:
        return set(filter(None, (self.features, self.parent, self.texts)))
