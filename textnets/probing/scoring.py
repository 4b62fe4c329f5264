"""Scores on the test part, with intervals from a bootstrap over families of documents."""

import numpy as np

from textnets.probing.results import Interval, Scores, ScoresWithIntervals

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
    def __init__(self, y: np.ndarray, family: np.ndarray, seed: int) -> None:
        self.y = y
        distinct, owner = np.unique(family, return_inverse=True)
        chances = np.full(len(distinct), 1 / len(distinct))
        drawn = np.random.default_rng(seed).multinomial(len(distinct), chances, RESAMPLES)
        # Row 0 is the test part itself.
        self.weights = np.vstack([np.ones(len(y)), drawn[:, owner]])

    def _metrics(self, margins: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        """Accuracy, MCC, F1 and AUROC."""
        said, true = margins > 0, self.y == 1
        tp, fp, fn, tn = (weights @ (a & b) for a in (said, ~said) for b in (true, ~true))
        return (
            (tp + tn) / weights.sum(-1),
            _mcc(tp, fp, fn, tn),
            2 * tp / np.maximum(2 * tp + fp + fn, 1),
            auroc(margins, self.y, weights),
        )

    def points(self, margins: np.ndarray) -> Scores:
        """A margin above zero predicts yes."""
        return Scores(*map(float, self._metrics(margins, self.weights[0])))

    def with_intervals(self, margins: np.ndarray) -> ScoresWithIntervals:
        accuracy, mcc, f1, area = metrics = self._metrics(margins, self.weights)
        points = float(accuracy[0]), float(mcc[0]), float(f1[0]), float(area[0])
        return ScoresWithIntervals(*points, *map(_interval, metrics))

    def auroc_gain(self, margins: np.ndarray, other: np.ndarray) -> Interval:
        """The interval of the difference, on the same resamples."""
        return _interval(auroc(margins, self.y, self.weights) - auroc(other, self.y, self.weights))


def _interval(values: np.ndarray) -> Interval:
    low, high = np.percentile(values[1:], [2.5, 97.5]).tolist()
    return low, high
