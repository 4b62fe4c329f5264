"""The search for units. It fits on the training part and chooses on validation, never on test."""

import itertools
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from textnets.corpus.polarity import NEITHER
from textnets.corpus.splitting import TEST, TRAIN, VALIDATION
from textnets.models.probeable import Features
from textnets.probing.concepts import Target
from textnets.probing.results import UnitRule
from textnets.probing.scoring import auroc, best_cut

L1_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0)
LEAST_GAIN = 0.003  # in AUROC, for which a denser and slower fit is worth having
WIDEST_FOR_L1 = 1024  # dense units, above which that fit would take minutes
MOST_L1_ROWS = 7000  # of dense units, for the same reason
L2_STRENGTHS = (0.1, 0.003)
FINALISTS = 8  # from each site and ranking, for the single best unit
SHORTLISTED_SITES = 6  # for a fit on all of their units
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


class Cut(NamedTuple):
    mcc: float
    sign: int
    threshold: float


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
        if scipy.sparse.issparse(self.x[TRAIN]):
            return self._scaled()
        parts = [x.astype(np.float32) for x in self.x]
        mean = parts[TRAIN].mean(0, dtype=np.float64)
        for x in parts:
            x -= mean.astype(np.float32)
        deviation = np.sqrt(np.einsum("ij,ij->j", parts[TRAIN], parts[TRAIN]) / len(parts[TRAIN]))
        # A unit that varies only by rounding would be blown up into noise.
        deviation = np.where(deviation > 1e-5 * np.abs(mean) + 1e-20, deviation, np.inf)
        for x in parts:
            x /= deviation
        return Problem(tuple(parts), self.y, mean, deviation)

    def _scaled(self) -> "Problem":
        """Sparse units keep their zeros. A very rare one is scaled as if it fired in 1%."""
        x = self.x[TRAIN]
        squares = np.asarray(x.power(2).sum(0)).ravel()
        deviation = np.sqrt(squares / np.minimum(x.shape[0], 100 * np.maximum(x.getnnz(0), 1)))
        deviation = np.where(deviation > 0, deviation, np.inf)
        parts = tuple(x @ scipy.sparse.diags(1 / deviation) for x in self.x)
        return Problem(parts, self.y, np.zeros(len(deviation)), deviation)

    def only(self, units: Any) -> "Problem":
        parts = tuple(x[:, units] for x in self.x)
        if scipy.sparse.issparse(parts[TRAIN]) and len(units) <= FEW:
            parts = tuple(x.toarray() for x in parts)
        return Problem(parts, self.y)

    def cut(self, unit: int) -> "Cut":
        """One unit can hardly overfit, so the training and validation parts judge it together."""
        x, y = (np.concatenate(parts[:TEST]) for parts in (self.only([unit]).x, self.y))
        sign = 1 if mean_gaps(x, y)[0] >= 0 else -1
        mcc, threshold = best_cut(sign * x[:, 0], y)
        return Cut(mcc, sign, sign * threshold)

    def fit(self, strength: float = 0.1, l1: bool = False) -> "Fit":
        x, y = self.x[TRAIN], self.y[TRAIN]
        if l1 and len(y) > MOST_L1_ROWS and not scipy.sparse.issparse(x):
            # Evenly spaced rows of each side, of which a rare one keeps all.
            sides = sorted((np.flatnonzero(y == side) for side in (0, 1)), key=len)
            rare = sides[0][:: math.ceil(2 * len(sides[0]) / MOST_L1_ROWS)]
            common = sides[1][:: math.ceil(len(sides[1]) / (MOST_L1_ROWS - len(rare)))]
            x, y = (part[np.concatenate([rare, common])] for part in (x, y))
        model = logistic(x, y, strength, l1)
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
    def validation_mcc(self) -> float:
        return best_cut(self.scores[VALIDATION], self.problem.y[VALIDATION])[0]

    @property
    def width(self) -> int:
        return self.problem.x[TRAIN].shape[1]

    @property
    def threshold(self) -> float:
        # A fit on many features is too sure of its training rows to be cut by them.
        parts = slice(TRAIN if self.width <= FEW else VALIDATION, TEST)
        return best_cut(np.concatenate(self.scores[parts]), np.concatenate(self.problem.y[parts]))[
            1
        ]

    @property
    def test_margins(self) -> np.ndarray:
        return self.scores[TEST] - self.threshold


def mean_gaps(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each unit's correlation with `y`, up to a factor; `y` may hold one labelling per row."""
    return (y - y.mean(-1, keepdims=True)).astype(x.dtype) @ x


def problems_of(features: Features, target: Target) -> Iterator[tuple[str, Problem]]:
    """One site at a time: a transformer has too many to hold them all standardised."""
    return ((site, Problem.of(x, target).standardised()) for site, x in features.items())


@dataclass(frozen=True)
class Search:
    feature: str  # the best unit's site
    problem: Problem
    weights: np.ndarray  # of a fit on that site
    ranking: str  # "weight" or "difference of means"
    order: list[int]  # every unit there, best first
    few: dict[int, Fit]  # on the best 1, 2, 4 and 8
    all_units: Fit  # the best of every fit that was tried, so never worse than one unit
    all_units_site: str

    def top(self, count: int) -> Fit:
        return self.few.get(count) or self.problem.only(self.order[:count]).fit()

    def describe_unit(self, unit: int) -> UnitRule:
        assert self.problem.mean is not None and self.problem.deviation is not None
        cut, deviation = (
            self.problem.cut(unit),
            np.nan_to_num(self.problem.deviation[unit], posinf=0),
        )
        threshold = float(self.problem.mean[unit] + deviation * cut.threshold)
        return UnitRule(unit, cut.sign, threshold, float(self.weights[unit]))


def _fit_for_weights(problem: Problem) -> Fit:
    """With L1, from the strongest penalty down, until validation stops improving."""
    if problem.x[TRAIN].shape[1] > WIDEST_FOR_L1 and not scipy.sparse.issparse(problem.x[TRAIN]):
        return problem.fit(min(L2_STRENGTHS))
    best = problem.fit(L1_STRENGTHS[0], l1=True)
    for strength in L1_STRENGTHS[1:]:
        fit = problem.fit(strength, l1=True)
        if fit.validation < best.validation + LEAST_GAIN and best.model.coef_.any():
            break
        best = fit
    return best


class _SiteSummary(NamedTuple):
    """A site, judged without fitting anything."""

    site: str
    gaps: np.ndarray
    unit: int
    unit_mcc: float
    together: float  # validation's AUROC for the difference of the classes' means


def _summarise_site(site: str, problem: Problem) -> _SiteSummary:
    gaps = mean_gaps(problem.x[TRAIN], problem.y[TRAIN])
    finalists = np.argsort(-np.abs(gaps), kind="stable")[:FINALISTS].tolist()
    mcc, unit = max(((problem.cut(unit).mcc, unit) for unit in finalists), key=itemgetter(0))
    together = float(auroc(problem.x[VALIDATION] @ gaps, problem.y[VALIDATION]))
    return _SiteSummary(site, np.abs(gaps), unit, mcc, together)


def search_units(features: Features, target: Target) -> Search:
    summaries = list(itertools.starmap(_summarise_site, problems_of(features, target)))
    site, gaps, unit, *_ = max(summaries, key=lambda summary: summary.unit_mcc)
    problem = Problem.of(features[site], target).standardised()
    weighed = _fit_for_weights(problem)
    weights = weighed.model.coef_[0]
    rankings = {
        "weight": np.lexsort([-gaps, -np.abs(weights)]).tolist(),
        "difference of means": np.argsort(-gaps, kind="stable").tolist(),
    }
    ranking = max(rankings, key=lambda name: problem.only(rankings[name][:FEW]).fit().validation)
    best = max([unit, *rankings["weight"][:FINALISTS]], key=lambda unit: problem.cut(unit).mcc)
    order = [best, *(unit for unit in rankings[ranking] if unit != best)]
    few = {k: problem.only(order[:k]).fit() for k in (1, 2, 4, FEW) if k < max(len(order), 2)}

    shortlist = sorted(summaries, key=lambda summary: -summary.together)[:SHORTLISTED_SITES]
    others = problems_of({summary.site: features[summary.site] for summary in shortlist}, target)
    dense = ((name, other.fit(strength)) for name, other in others for strength in L2_STRENGTHS)
    full = max(itertools.chain([(site, weighed)], dense), key=lambda pair: pair[1].validation)
    fits = [full, *((site, fit) for fit in few.values())]
    all_units_site, all_units = max(fits, key=lambda pair: pair[1].validation_mcc)
    return Search(site, problem, weights, ranking, order, few, all_units, all_units_site)
