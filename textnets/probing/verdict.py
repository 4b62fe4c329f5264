"""One concept's finding: the search, its controls, and the verdict that follows from them."""

from typing import Any

import numpy as np

from textnets.corpus.splitting import TEST, TRAIN
from textnets.models.probeable import Features
from textnets.probing.concepts import Target
from textnets.probing.controls import label_curve, permuted_labels, unit_curve
from textnets.probing.scoring import Scorer
from textnets.probing.search import FEW, Fit, part_of, search_units

KEPT_SHARE = 0.85  # of all units' MCC, that one or a few units must reach to carry a concept
CLEAR_MCC = 0.5  # below this, no unit is said to carry it


def _verdict(
    all_units: dict[str, Any], best_unit: dict[str, Any], curve: list[dict[str, Any]], luck: float
) -> tuple[str, int | None]:
    """And how many units carry the concept, if few do."""
    if not any(s["auroc"] > luck and s["auroc_interval"][0] > 0.5 for s in (all_units, best_unit)):
        return "not found", None
    needed = max(KEPT_SHARE * all_units["mcc"], CLEAR_MCC)
    enough = next((p["k"] for p in curve if p["k"] <= FEW and p["best"]["mcc"] >= needed), None)
    return {None: "distributed", 1: "single unit"}.get(enough, "few units"), enough


def investigate(
    target: Target, trained: Features, untrained: Features, ngrams: Fit, seed: int
) -> dict[str, Any]:
    random, test = np.random.default_rng(seed), part_of(target, TEST)
    scorer = Scorer(target.y[test], target.rows.document[test], seed)
    search, baseline = search_units(trained, target), search_units(untrained, target)
    all_units = scorer.with_intervals(search.all_units.test_margins)
    best_unit = scorer.with_intervals(search.top(1).test_margins)
    curve = unit_curve(search, scorer, random)
    permuted = permuted_labels(search.problem, target.per_position, random)
    verdict, needed = _verdict(all_units, best_unit, curve, permuted["highest_auroc"])
    gain = scorer.auroc_gain(search.all_units.test_margins, baseline.all_units.test_margins)
    majority = np.full(len(test), search.problem.y[TRAIN].mean() - 0.5)
    units = [search.describe_unit(unit) for unit in search.order[:FEW]]
    return {
        "name": target.name,
        "classes": list(target.classes),
        "verdict": verdict,
        "units_needed": needed,
        "beats_untrained": gain[0] > 0,
        "feature": search.feature,
        "ranking": search.ranking,
        "rows": {"unit": "bytes" if target.per_position else "documents"}
        | dict(zip(("train", "validation", "test"), map(len, search.problem.y), strict=True)),
        "units": [unit["unit"] for unit in units],
        "unit_details": units,
        "all_units": all_units
        | {"nonzero_weights": int(np.count_nonzero(search.all_units.model.coef_))},
        "best_unit": best_unit | units[0],
        "controls": {
            "majority": scorer.points(majority),
            "ngrams": scorer.with_intervals(ngrams.test_margins),
            "untrained": {
                "all_units": scorer.with_intervals(baseline.all_units.test_margins),
                "best_unit": scorer.with_intervals(baseline.top(1).test_margins),
                "auroc_gain_interval": gain,
            },
            "permuted": permuted,
        },
        "unit_curve": curve,
        "label_curve": label_curve(search.problem, ngrams.problem, scorer, random),
    }
