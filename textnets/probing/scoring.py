"""Scores on the test part, with intervals from a bootstrap over documents."""

from typing import Any

import numpy as np

RESAMPLES = 300


def _mcc(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    scale = np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    return (tp * tn - fp * fn) / np.maximum(scale, 1e-9)


def mcc_of(said: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column."""
    return _mcc(*((a & b).sum(0, float) for a in (said, ~said) for b in (y == 1, y == 0)))


def _by_value(scores: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct scores in order, and the weight of positive and of negative rows at each."""
    order = np.argsort(scores, kind="stable")
    values, starts = np.unique(scores[order], return_index=True)
    weights, y = weights[..., order], y[order]
    return values, *(np.add.reduceat(weights * side, starts, axis=-1) for side in (y, 1 - y))


def auroc(scores: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For every row of `weights` at once, which is what a bootstrap needs."""
    _, positive, negative = _by_value(scores, y, np.ones(len(y)) if weights is None else weights)
    wins = (positive * (negative.cumsum(-1) - negative / 2)).sum(-1)
    pairs = positive.sum(-1) * negative.sum(-1)
    return np.where(pairs > 0, wins / np.maximum(pairs, 1), 0.5)


def best_cut(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The highest MCC, and its threshold. A cut at even odds would never predict a rare class."""
    values, positive, negative = _by_value(scores, y, np.ones(len(y)))
    if len(values) == 1:
        return 0, float(values[0])
    fn, tn = positive.cumsum()[:-1], negative.cumsum()[:-1]
    by_cut = _mcc(positive.sum() - fn, negative.sum() - tn, fn, tn)
    cut = by_cut.argmax()
    return float(by_cut[cut]), float(values[cut : cut + 2].mean(dtype=np.float64))


class Scorer:
    def __init__(self, y: np.ndarray, document: np.ndarray, seed: int) -> None:
        self.y = y
        distinct, owner = np.unique(document, return_inverse=True)
        chances = np.full(len(distinct), 1 / len(distinct))
        drawn = np.random.default_rng(seed).multinomial(len(distinct), chances, RESAMPLES)
        # Row 0 is the test part itself.
        self.weights = np.vstack([np.ones(len(y)), drawn[:, owner]])

    def _metrics(self, margins: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
        said, true = margins > 0, self.y == 1
        tp, fp, fn, tn = (weights @ (a & b) for a in (said, ~said) for b in (true, ~true))
        return {
            "accuracy": (tp + tn) / weights.sum(-1),
            "mcc": _mcc(tp, fp, fn, tn),
            "f1": 2 * tp / np.maximum(2 * tp + fp + fn, 1),
            "auroc": auroc(margins, self.y, weights),
        }

    def points(self, margins: np.ndarray) -> dict[str, float]:
        """A margin above zero predicts yes."""
        return {name: float(x) for name, x in self._metrics(margins, self.weights[0]).items()}

    def with_intervals(self, margins: np.ndarray) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        for name, values in self._metrics(margins, self.weights).items():
            scores |= {name: float(values[0]), f"{name}_interval": _interval(values)}
        return scores

    def auroc_gain(self, margins: np.ndarray, other: np.ndarray) -> list[float]:
        """The interval of the difference, on the same resamples."""
        return _interval(auroc(margins, self.y, self.weights) - auroc(other, self.y, self.weights))


def _interval(values: np.ndarray) -> list[float]:
    return np.percentile(values[1:], [2.5, 97.5]).tolist()
