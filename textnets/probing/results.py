"""What a probe finds. `probe.json` has the same shape."""

from dataclasses import dataclass
from enum import StrEnum

from textnets.records import inline, optional

Interval = tuple[float, float]


class Verdict(StrEnum):
    SINGLE_UNIT = "single unit"
    FEW_UNITS = "few units"
    DISTRIBUTED = "distributed"
    SUPERVISED = "supervised"  # The model was taught it, so it is no discovery.
    NOT_LEARNED = "not learned"
    NOT_FOUND = "not found"
    TOO_LITTLE_DATA = "too little data"

    @property
    def is_rejection(self) -> bool:
        return self in (Verdict.NOT_FOUND, Verdict.TOO_LITTLE_DATA)


@dataclass(frozen=True)
class Scores:
    accuracy: float
    mcc: float
    f1: float
    auroc: float


@dataclass(frozen=True)
class ScoresWithIntervals(Scores):
    accuracy_interval: Interval
    mcc_interval: Interval
    f1_interval: Interval
    auroc_interval: Interval

    def beats(self, luckiest_auroc: float) -> bool:
        return self.auroc > luckiest_auroc and self.auroc_interval[0] > 0.5


@dataclass(frozen=True)
class UnitRule:
    """The concept is present where sign * (activation - threshold) is above zero."""

    unit: int
    sign: int
    threshold: float
    weight: float


@dataclass(frozen=True, kw_only=True)
class BestUnit:
    scores: ScoresWithIntervals = inline()
    rule: UnitRule = inline()


@dataclass(frozen=True, kw_only=True)
class AllUnits:
    scores: ScoresWithIntervals = inline()
    site: str
    nonzero_weights: int


@dataclass(frozen=True)
class UntrainedControl:
    all_units: ScoresWithIntervals
    best_unit: ScoresWithIntervals
    auroc_gain_interval: Interval


@dataclass(frozen=True)
class PermutedControl:
    permutations: int
    sites: int
    mean_best_unit_auroc: float
    highest_auroc: float


@dataclass(frozen=True)
class Clamping:
    unit: int
    values: list[float]  # for no, and then for yes
    effect: float
    standard_error: float
    random_units: int
    largest_random_effect: float
    used: bool
    samples: list[list[str]]


@dataclass(frozen=True)
class Steered:
    site: str
    strength: float
    effect: float
    standard_error: float
    works: bool
    bits_per_byte: float  # of the samples, under the unsteered model
    unsteered_bits_per_byte: float
    distinct_pairs: float
    samples: list[list[str]]


@dataclass(frozen=True)
class Controls:
    majority: Scores
    ngrams: ScoresWithIntervals
    untrained: UntrainedControl
    permuted: PermutedControl
    steering: Clamping | None = optional()


@dataclass(frozen=True)
class UnitCurvePoint:
    k: int
    best: Scores
    random: Scores
    without_best: Scores | None = optional()


@dataclass(frozen=True)
class LabelCurvePoint:
    labels: int
    all_units: Scores
    best_unit: Scores
    ngrams: Scores


@dataclass(frozen=True)
class RowCounts:
    unit: str
    train: int
    validation: int
    test: int


@dataclass(frozen=True)
class TeacherScores:
    """Of the classifier that taught a supervised unit, on its training run's validation texts."""

    accuracy: float
    mcc: float


@dataclass(frozen=True)
class Finding:
    name: str
    classes: tuple[str, str]
    verdict: Verdict
    units_needed: int | None
    beats_untrained: bool
    feature: str  # the best unit's site
    ranking: str
    rows: RowCounts
    test_texts: list[int]  # on each side
    units: list[int]
    unit_details: list[UnitRule]
    all_units: AllUnits
    best_unit: BestUnit
    controls: Controls
    unit_curve: list[UnitCurvePoint]
    label_curve: list[LabelCurvePoint]
    steering: Steered | None = optional()
    teacher: TeacherScores | None = optional()

    @property
    def best_unit_beats_luck(self) -> bool:
        return self.best_unit.scores.beats(self.controls.permuted.highest_auroc)


@dataclass(frozen=True)
class ProbeProvenance:
    model: str
    revision: str | None
    kind: str
    source: str | None
    units: int
    bytes_seen: int | None
    validation_bits_per_byte: float | None
    validation_accuracy: float | None
    trained_on: str | None
    probed_on: str
    documents: int
    left_out: int  # texts that are in no score, because the model has learned from them
    unknown_texts_of: tuple[str, ...]
    texts_past_context: int
    seed: int
    textnets: str
