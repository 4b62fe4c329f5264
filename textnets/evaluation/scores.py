"""From each row's outcome to a model's scores, and to the difference between two models."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import binomtest, norm

from textnets.evaluation.outcomes import Compressed, Labelled

DETAILS = ("classes", "confusion", "calibration", "coverage", "mistakes")  # the rest are figures
CALIBRATION_BINS, COVERAGE_POINTS = 10, 20


def _shown(labels: tuple[str, ...], as_sets: bool) -> Any:
    return list(labels) if as_sets else labels[0]


def _classes(rows: Sequence[Labelled]) -> dict[str, dict[str, Any]]:
    true = Counter(label for row in rows for label in row.true)
    said = Counter(label for row in rows for label in row.said)
    right = Counter(label for row in rows for label in row.said if label in row.true)
    return {
        label: {
            "precision": right[label] / max(said[label], 1),
            "recall": right[label] / max(true[label], 1),
            "f1": 2 * right[label] / (true[label] + said[label]),
            "rows": true[label],
        }
        for label in sorted(true | said)
    }


def _confusion(rows: Sequence[Labelled], labels: list[str]) -> dict[str, Any]:
    """A row of `counts` is a true class, and a column a predicted one."""
    pairs = Counter((row.true[0], row.said[0]) for row in rows)
    return {"labels": labels, "counts": [[pairs[t, said] for said in labels] for t in labels]}


def _confidence(rows: Sequence[Labelled]) -> dict[str, Any]:
    """Whether scores mean what they say, and what abstaining below one would give."""
    scores, right = np.array(sorted(((r.score, r.is_right) for r in rows), reverse=True)).T
    bins = np.minimum(scores * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    calibration = [
        {"score": fmean(scores[own]), "accuracy": fmean(right[own]), "rows": int(own.sum())}
        for own in (bins == number for number in np.unique(bins))
    ]
    error = sum(abs(b["score"] - b["accuracy"]) * b["rows"] for b in calibration) / len(rows)
    places = np.linspace(0, len(rows) - 1, COVERAGE_POINTS + 1)[1:].astype(int)
    coverage = [
        {"min_score": least, "coverage": float(kept.mean()), "accuracy": fmean(right[kept])}
        for least in dict.fromkeys(scores[places].tolist())
        for kept in [scores >= least]
    ]
    return {"calibration_error": error, "calibration": calibration, "coverage": coverage}


def _fractions(rows: Sequence[Any], as_sets: bool) -> tuple[str, np.ndarray]:
    """The main figure's name, and what each row adds to its numerator and denominator."""
    if isinstance(rows[0], Compressed):
        return "bits_per_byte", np.array([(row.bits, row.size) for row in rows])
    if as_sets:
        sizes = [(2 * len({*r.true} & {*r.said}), len(r.true) + len(r.said)) for r in rows]
        return "micro_f1", np.array(sizes)
    return "accuracy", np.array([(row.is_right, 1) for row in rows])


def _ratio(fractions: np.ndarray) -> float:
    return float(fractions[:, 0].sum() / max(fractions[:, 1].sum(), 1))


def scores_of(rows: Sequence[Any], known: Sequence[str], as_sets: bool = False) -> dict[str, Any]:
    """`known` are the model's labels. For sets of labels, accuracy asks for the exact set."""
    name, fractions = _fractions(rows, as_sets)
    main = {"rows": len(rows), name: _ratio(fractions)}
    if not known:
        return main | {"bytes": int(fractions[:, 1].sum())}
    classes, right = _classes(rows), sum(row.is_right for row in rows)
    interval = binomtest(right, len(rows)).proportion_ci(method="wilson")
    accepted = [row.is_right or (not as_sets and row.said[0] in row.accepted) for row in rows]
    several = not as_sets and any(len(row.accepted) > 1 for row in rows)
    mistakes = (row for row, ok in zip(rows, accepted, strict=True) if not ok)
    return {
        **main,
        "accuracy": right / len(rows),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "macro_f1": sum(own["f1"] for own in classes.values()) / max(len(classes), 1),
        "majority_accuracy": max(Counter(row.true for row in rows).values()) / len(rows),
        **({"any_label_accuracy": sum(accepted) / len(rows)} if several else {}),
        "unseen_labels": sorted(classes.keys() - set(known)),
        "classes": classes,
        **({} if as_sets else {"confusion": _confusion(rows, list(classes))}),
        **_confidence(rows),
        "mistakes": [
            {
                "text": row.text,
                "label": _shown(row.true, as_sets),
                "prediction": _shown(row.said, as_sets),
                "score": row.score,
            }
            for row in sorted(mistakes, key=lambda row: -row.score)
        ],
    }


def difference(first: Sequence[Any], second: Sequence[Any], as_sets: bool) -> dict[str, Any]:
    """The second model's figure less the first's, on the same rows.

    The 95% interval is paired, by the delta method, and counts the copies of a text as one draw.
    """
    (name, one), (_, other) = _fractions(first, as_sets), _fractions(second, as_sets)
    pulls = [(f[:, 0] - _ratio(f) * f[:, 1]) / max(f[:, 1].sum(), 1) for f in (one, other)]
    texts = np.unique([row.key for row in first], return_inverse=True)[1]
    margin = float(norm.ppf(0.975) * np.linalg.norm(np.bincount(texts, pulls[1] - pulls[0])))
    gain = _ratio(other) - _ratio(one)
    result = {"figure": name, "difference": gain, "interval": [gain - margin, gain + margin]}
    if isinstance(first[0], Compressed):
        return result
    differing = [(a, b) for a, b in zip(first, second, strict=True) if {*a.said} != {*b.said}]
    return result | {
        "only_first_right": sum(a.is_right for a, _ in differing),
        "only_second_right": sum(b.is_right for _, b in differing),
        "disagreements": [
            {
                "text": a.text or b.text,
                "label": _shown(a.true, as_sets),
                "predictions": [_shown(a.said, as_sets), _shown(b.said, as_sets)],
                "scores": [a.score, b.score],
            }
            for a, b in sorted(differing, key=lambda pair: -pair[0].score - pair[1].score)
        ],
    }
