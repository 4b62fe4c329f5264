"""The search for units. It fits on the training part and chooses on validation, never on test."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from textnets.corpus.splitting import TEST, TRAIN, VALIDATION
from textnets.models.probeable import Features
from textnets.probing.concepts import NEITHER, Target
from textnets.probing.scoring import auroc, best_threshold

L1_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0)
LEAST_GAIN = 0.003  # in AUROC, for which a denser and slower fit is worth having
FINALISTS = 3  # from each ranking, for the single best unit
FEW = 8


def logistic(x: Any, y: np.ndarray, strength: float = 0.1, l1: bool = False) -> LogisticRegression:
    model = LogisticRegression(
        C=strength,
        l1_ratio=float(l1),
        solver="liblinear" if l1 else "lbfgs",
        tol=1e-2 if l1 else 1e-3,
        max_iter=100,
        intercept_scaling=10,  # liblinear would otherwise penalise a rare class's intercept
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit(x, y)


@dataclass(frozen=True)
class Problem:
    """One feature matrix and one target, as (training, validation, test) parts."""

    x: tuple[Any, ...]
    y: tuple[np.ndarray, ...]
    mean: np.ndarray | None = None
    deviation: np.ndarray | None = None

    @classmethod
    def of(cls, x: Any, target: Target) -> "Problem":
        parts = [part_of(target, split) for split in (TRAIN, VALIDATION, TEST)]
        return cls(tuple(x[part] for part in parts), tuple(target.y[part] for part in parts))

    def standardised(self) -> "Problem":
        mean = self.x[TRAIN].mean(0, dtype=np.float64)
        deviation = self.x[TRAIN].std(0, dtype=np.float64)
        # A unit that varies only by rounding would be blown up into noise.
        deviation = np.where(deviation > 1e-5 * np.abs(mean) + 1e-20, deviation, np.inf)
        parts = tuple(((x - mean) / deviation).astype(np.float32) for x in self.x)
        return Problem(parts, self.y, mean, deviation)

    def only(self, units: Any) -> "Problem":
        return Problem(tuple(x[:, units] for x in self.x), self.y)

    def fit(self, strength: float = 0.1, l1: bool = False) -> "Fit":
        model = logistic(self.x[TRAIN], self.y[TRAIN], strength, l1)
        return Fit(self, model, tuple(map(model.decision_function, self.x)))


def part_of(target: Target, split: int) -> np.ndarray:
    return np.flatnonzero((target.rows.split == split) & (target.y != NEITHER))


@dataclass(frozen=True)
class Fit:
    problem: Problem
    model: LogisticRegression
    scores: tuple[np.ndarray, ...]

    @property
    def validation(self) -> float:
        return float(auroc(self.scores[VALIDATION], self.problem.y[VALIDATION]))

    @property
    def threshold(self) -> float:
        # A fit on many features is too sure of its training rows to be cut by them.
        parts = slice(TRAIN if self.problem.x[TRAIN].shape[1] <= FEW else VALIDATION, TEST)
        return best_threshold(
            np.concatenate(self.scores[parts]), np.concatenate(self.problem.y[parts])
        )

    @property
    def test_margins(self) -> np.ndarray:
        return self.scores[TEST] - self.threshold


def mean_gaps(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each unit's correlation with `y`, up to a factor; `y` may hold one labelling per row."""
    return (y - y.mean(-1, keepdims=True)).astype(x.dtype) @ x


@dataclass(frozen=True)
class Search:
    feature: str
    problem: Problem
    all_units: Fit
    ranking: str  # "weight" or "difference of means"
    order: list[int]  # every unit, best first

    def top(self, count: int) -> Fit:
        return self.problem.only(self.order[:count]).fit()

    def describe_unit(self, unit: int) -> dict[str, Any]:
        """The concept is present where sign * (activation - threshold) is above zero."""
        x, y = (
            np.concatenate(parts[:TEST]) for parts in (self.problem.only(unit).x, self.problem.y)
        )
        sign = 1 if mean_gaps(self.problem.x[TRAIN][:, unit], self.problem.y[TRAIN]) >= 0 else -1
        assert self.problem.mean is not None and self.problem.deviation is not None
        deviation = np.nan_to_num(self.problem.deviation[unit], posinf=0)
        return {
            "unit": unit,
            "sign": sign,
            "threshold": float(
                self.problem.mean[unit] + deviation * sign * best_threshold(sign * x, y)
            ),
            "weight": float(self.all_units.model.coef_[0, unit]),
        }


def _sparse_fit(problem: Problem) -> Fit:
    """From the strongest penalty down, until validation stops improving."""
    best = problem.fit(L1_STRENGTHS[0], l1=True)
    for strength in L1_STRENGTHS[1:]:
        fit = problem.fit(strength, l1=True)
        if fit.validation < best.validation + LEAST_GAIN and best.model.coef_.any():
            break
        best = fit
    return best


def search_units(features: Features, target: Target) -> Search:
    problems = {name: Problem.of(x, target).standardised() for name, x in features.items()}
    feature = max(problems, key=lambda name: problems[name].fit().validation)
    problem = problems[feature]
    all_units = _sparse_fit(problem)
    gaps = np.abs(mean_gaps(problem.x[TRAIN], problem.y[TRAIN]))
    rankings = {
        "weight": np.lexsort([-gaps, -np.abs(all_units.model.coef_[0])]),
        "difference of means": np.argsort(-gaps, kind="stable"),
    }
    ranking = max(rankings, key=lambda name: problem.only(rankings[name][:FEW]).fit().validation)
    finalists = dict.fromkeys(
        int(unit) for order in rankings.values() for unit in order[:FINALISTS]
    )
    best = max(finalists, key=lambda unit: problem.only([unit]).fit().validation)
    order = [best, *(unit for unit in rankings[ranking].tolist() if unit != best)]
    return Search(feature, problem, all_units, ranking, order)
