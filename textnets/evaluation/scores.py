"""From each row's outcome to scores and comparisons. `evaluation.json` has their shape."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import norm

from textnets.corpus.copies import effective_count, families_of
from textnets.evaluation.outcomes import Compressed, Labelled
from textnets.records import inline, optional

Answer = str | list[str]  # a label, or a set of them
CALIBRATION_BINS, COVERAGE_POINTS = 10, 20
WANTED_ACCURACIES = (0.95, 0.97, 0.99)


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


def accuracy_interval(accuracy: float, effective_rows: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval. SciPy's takes only whole numbers of rows."""
    pull = norm.ppf(0.975) ** 2 / effective_rows
    margin = (pull * accuracy * (1 - accuracy) + pull**2 / 4) ** 0.5
    low, high = np.clip((accuracy + pull / 2 + np.array([-margin, margin])) / (1 + pull), 0, 1)
    return float(min(low, accuracy)), float(max(high, accuracy))


def _families(rows: Sequence[Labelled | Compressed]) -> np.ndarray:
    return families_of([row.signature for row in rows])


def _shown(labels: tuple[str, ...], as_sets: bool) -> Answer:
    return list(labels) if as_sets else labels[0]


def _classes(rows: Sequence[Labelled]) -> dict[str, ClassScores]:
    true = Counter(label for row in rows for label in row.true)
    said = Counter(label for row in rows for label in row.said)
    right = Counter(label for row in rows for label in row.said if label in row.true)
    return {
        label: ClassScores(
            precision=right[label] / max(said[label], 1),
            recall=right[label] / max(true[label], 1),
            f1=2 * right[label] / (true[label] + said[label]),
            rows=true[label],
        )
        for label in sorted(true | said)
    }


def _confusion(rows: Sequence[Labelled], labels: list[str]) -> Confusion:
    pairs = Counter((row.true[0], row.said[0]) for row in rows)
    return Confusion(labels, [[pairs[true, said] for said in labels] for true in labels])


def _calibration(scores: np.ndarray, right: np.ndarray) -> list[CalibrationBin]:
    bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return [
        CalibrationBin(fmean(scores[own]), fmean(right[own]), int(own.sum()))
        for own in (bins == number for number in np.unique(bins))
    ]


def _coverage(scores: np.ndarray, right: np.ndarray) -> list[CoveragePoint]:
    """`scores` are in falling order."""
    places = np.linspace(0, len(scores) - 1, COVERAGE_POINTS + 1)[1:].astype(int)
    return [
        CoveragePoint(least, float((scores >= least).mean()), fmean(right[scores >= least]))
        for least in dict.fromkeys(scores[places].tolist())
    ]


def _min_score_for(accuracy: float, scores: np.ndarray, right: np.ndarray) -> CoveragePoint | None:
    """`scores` are in falling order. A few lucky rows at the top do not count."""
    answered = np.arange(1, len(scores) + 1)
    accuracies, ends_a_tie = right.cumsum() / answered, np.diff(scores, append=-1) < 0
    enough = ends_a_tie & (accuracies >= accuracy) & (answered >= 1 / (1 - accuracy))
    if not enough.any():
        return None
    last = np.flatnonzero(enough)[-1]
    return CoveragePoint(
        float(scores[last]), float(answered[last] / len(scores)), float(accuracies[last])
    )


# Each of these gives what every row adds to a metric's numerator and to its denominator.
def _bit_fractions(rows: Sequence[Compressed]) -> np.ndarray:
    return np.array([(row.bits, row.size) for row in rows])


def _f1_fractions(rows: Sequence[Labelled]) -> np.ndarray:
    return np.array([(2 * len({*r.true} & {*r.said}), len(r.true) + len(r.said)) for r in rows])


def _accuracy_fractions(rows: Sequence[Labelled]) -> np.ndarray:
    return np.array([(row.is_right, 1) for row in rows])


def _ratio(fractions: np.ndarray) -> float:
    return float(fractions[:, 0].sum() / max(fractions[:, 1].sum(), 1))


def language_model_scores(rows: Sequence[Compressed]) -> LanguageModelScores:
    return LanguageModelScores(len(rows), _ratio(_bit_fractions(rows)), sum(r.size for r in rows))


def classifier_scores(
    rows: Sequence[Labelled], known: Sequence[str], as_sets: bool = False
) -> ClassifierScores:
    """`known` are the model's labels. For sets of labels, accuracy asks for the exact set."""
    classes, right = _classes(rows), sum(row.is_right for row in rows)
    families = _families(rows)
    interval = accuracy_interval(right / len(rows), effective_count(families))
    majority = max(Counter(row.true for row in rows).values()) / len(rows)
    accepted = [row.is_right or (not as_sets and row.said[0] in row.accepted) for row in rows]
    has_several = not as_sets and any(len(row.accepted) > 1 for row in rows)
    mistakes = (row for row, is_accepted in zip(rows, accepted, strict=True) if not is_accepted)
    by_score = np.array(sorted(((row.score, row.is_right) for row in rows), reverse=True)).T
    calibration = _calibration(*by_score)
    return ClassifierScores(
        rows=len(rows),
        families=len(np.unique(families)),
        micro_f1=_ratio(_f1_fractions(rows)) if as_sets else None,
        accuracy=right / len(rows),
        accuracy_interval=interval,
        macro_f1=sum(own.f1 for own in classes.values()) / max(len(classes), 1),
        majority_accuracy=majority,
        beats_majority=interval[0] > majority,
        any_label_accuracy=sum(accepted) / len(rows) if has_several else None,
        unseen_labels=sorted(classes.keys() - set(known)),
        classes=classes,
        confusion=None if as_sets else _confusion(rows, list(classes)),
        calibration_error=sum(abs(b.score - b.accuracy) * b.rows for b in calibration) / len(rows),
        calibration=calibration,
        coverage=_coverage(*by_score),
        min_scores={f"{x:.0%}": _min_score_for(x, *by_score) for x in WANTED_ACCURACIES},
        mistakes=[
            Mistake(row.text, _shown(row.true, as_sets), _shown(row.said, as_sets), row.score)
            for row in sorted(mistakes, key=lambda row: -row.score)
        ],
    )


def _difference(name: str, rows: Sequence[Any], one: np.ndarray, other: np.ndarray) -> Comparison:
    """The 95% interval is paired, by the delta method, and counts a family as one draw."""
    pulls = [(f[:, 0] - _ratio(f) * f[:, 1]) / max(f[:, 1].sum(), 1) for f in (one, other)]
    families = np.unique(_families(rows), return_inverse=True)[1]
    margin = float(norm.ppf(0.975) * np.linalg.norm(np.bincount(families, pulls[1] - pulls[0])))
    gain = _ratio(other) - _ratio(one)
    return Comparison(name, gain, (gain - margin, gain + margin))


def compare_language_models(
    first: Sequence[Compressed], second: Sequence[Compressed]
) -> Comparison:
    return _difference("bits_per_byte", first, _bit_fractions(first), _bit_fractions(second))


def compare_classifiers(
    first: Sequence[Labelled], second: Sequence[Labelled], as_sets: bool
) -> Comparison:
    name, fractions = ("micro_f1", _f1_fractions) if as_sets else ("accuracy", _accuracy_fractions)
    differing = [(a, b) for a, b in zip(first, second, strict=True) if {*a.said} != {*b.said}]
    return replace(
        _difference(name, first, fractions(first), fractions(second)),
        only_first_right=sum(a.is_right for a, _ in differing),
        only_second_right=sum(b.is_right for _, b in differing),
        disagreements=[
            Disagreement(
                a.text or b.text,
                _shown(a.true, as_sets),
                [_shown(a.said, as_sets), _shown(b.said, as_sets)],
                [a.score, b.score],
            )
            for a, b in sorted(differing, key=lambda pair: -pair[0].score - pair[1].score)
        ],
    )
