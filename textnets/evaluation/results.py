"""What an evaluation finds. `evaluation.json` has the same shape."""

from dataclasses import dataclass

from textnets.records import inline, optional

Answer = str | list[str]  # a label, or a set of them


@dataclass(frozen=True)
class LanguageModelScores:
    rows: int
    bits_per_byte: float
    bytes: int


@dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    counts: list[list[int]]  # A row is a true class, and a column a predicted one.


@dataclass(frozen=True)
class CalibrationBin:
    score: float
    accuracy: float
    rows: int


@dataclass(frozen=True)
class CoveragePoint:
    """What `predict --min-score` would give."""

    min_score: float
    coverage: float
    accuracy: float


@dataclass(frozen=True)
class Mistake:
    text: str
    label: Answer
    prediction: Answer
    score: float


@dataclass(frozen=True, kw_only=True)
class ClassifierScores:
    rows: int
    families: int | None = optional()  # of copies or groups, each of which counts once
    micro_f1: float | None = optional()
    accuracy: float
    accuracy_interval: tuple[float, float]
    macro_f1: float
    majority_accuracy: float
    beats_majority: bool
    any_label_accuracy: float | None = optional()
    unseen_labels: list[str]
    classes: dict[str, ClassScores]
    confusion: Confusion | None = optional()
    calibration_error: float
    calibration: list[CalibrationBin]
    coverage: list[CoveragePoint]
    min_scores: dict[str, CoveragePoint | None]  # the lowest that gives an accuracy such as "95%"
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Disagreement:
    text: str
    label: Answer
    predictions: list[Answer]
    scores: list[float]


@dataclass(frozen=True)
class Comparison:
    figure: str  # the metric's name
    difference: float  # the second model's score less the first's
    interval: tuple[float, float]
    better: str | None = None  # the model, if the interval tells
    only_first_right: int | None = optional()
    only_second_right: int | None = optional()
    disagreements: list[Disagreement] | None = optional()


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    model: str
    corpus: str
    split: str
    left_out: int  # rows whose text, or a near copy, a scored model has learned from
    unknown_texts_of: tuple[str, ...]  # the models of which that cannot be told
    scores: LanguageModelScores | ClassifierScores = inline()
    second: "Evaluation | None" = optional()
    comparison: Comparison | None = optional()
    page: str | None = optional()
