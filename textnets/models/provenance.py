"""How a model was made. `Model.info` shows it, and `model.json` stores it."""

from dataclasses import dataclass, field, replace

from textnets.io.readers.options import ColumnNames
from textnets.records import optional


@dataclass(frozen=True)
class CorpusFacts:
    location: str
    fingerprint: str
    training_rows: int
    test_rows: int | None = None
    columns: tuple[ColumnNames, ...] = ()


@dataclass(frozen=True)
class SourceFacts:
    """The model whose units a dictionary rewrites."""

    model: str
    revision: str | None
    fingerprint: str
    site: str
    texts_past_context: int


@dataclass(frozen=True)
class ValidationFacts:
    """The rows that gave a run's scores, and the method."""

    fingerprint: str  # the corpus's, and a digest of the rows that were left out if any were
    folds: int = 0
    rows: int | None = None
    left_out: int = 0  # rows whose text the model, its parent or its source learned from
    unknown_texts_of: tuple[str, ...] = ()
    majority_accuracy: float | None = optional()
    effective_rows: float | None = optional()  # what the rows are worth, if a family counts once


@dataclass(frozen=True)
class WatchFacts:
    concepts: dict[str, str]  # by the name that their metrics have
    fingerprint: str  # of the texts that were read


@dataclass(frozen=True)
class Direction:
    """Steering towards the second class adds `strength` times `vector` at each position."""

    classes: tuple[str, str]
    site: str
    strength: float
    vector: list[float]  # the difference of the classes' means, as long as the site's usual row


@dataclass(frozen=True)
class StoredFinding:
    """What a registered version keeps of a probe's finding."""

    concept: str
    verdict: str
    units: list[int]
    clamps: dict[str, float]  # for each class, the value at which to hold the first unit
    site: str | None = None
    direction: Direction | None = optional()
    # The concept is present where sign * (the first unit - threshold) is above zero.
    sign: int | None = optional()
    threshold: float | None = optional()
    classes: tuple[str, str] | None = optional()  # the side below zero, and the side above

    def without_vector(self) -> "StoredFinding":
        return replace(self, direction=None)


SUPERVISE = "model.supervise"  # the setting
SUPERVISED_SITE, LAST_SUPERVISED_SITE = "supervised", "last_supervised"


@dataclass(frozen=True)
class Supervision:
    """What a language model's supervised units were taught."""

    concept: str
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Provenance:
    corpus: CorpusFacts | None = optional()
    metric: str | None = optional()
    metrics: dict[str, float] = field(default_factory=dict)
    validation: ValidationFacts | None = optional()
    watched: WatchFacts | None = optional()
    step: int | None = optional()
    bytes_seen: int | None = optional()
    made_with: dict[str, str] | None = optional()
    source: SourceFacts | None = optional()
    parent: str | None = optional()
    supervised: Supervision | None = optional()
    revision: str | None = optional()
    learned_texts: str | None = optional()  # the checksum of the file with their keys
    findings: tuple[StoredFinding, ...] = ()
    unit_names: dict[str, str] | None = optional()  # by a classifier's unit, from its atlas
