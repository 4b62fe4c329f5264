"""One concept's finding: the search, its controls, and the verdict that follows from them."""

from collections.abc import Callable, Sequence

import numpy as np

from textnets.corpus.polarity import NO, YES
from textnets.corpus.splitting import TEST, TRAIN
from textnets.models.probeable import Features
from textnets.probing.concepts import Target
from textnets.probing.controls import label_curve, permuted_labels, unit_curve
from textnets.probing.results import (
    AllUnits,
    BestUnit,
    Controls,
    Finding,
    RowCounts,
    Scores,
    ScoresWithIntervals,
    UntrainedControl,
    Verdict,
)
from textnets.probing.scoring import Scorer
from textnets.probing.search import FEW, Fit, Search, part_of, search_units

KEPT_SHARE = 0.85  # of all units' MCC, that one or a few units must reach to carry a concept
CLEAR_MCC = 0.5  # below this, no unit is said to carry it
FEWEST_TO_CLAIM, FEWEST_TO_DENY = 10, 50  # test texts on the rarer side


def _units_needed(search: Search, scorer: Scorer, all_units: Scores) -> int | None:
    """Validation chooses the number. The test part can only contradict it."""
    needed = max(KEPT_SHARE * search.all_units.validation_mcc, CLEAR_MCC)
    count = next((k for k, fit in search.few.items() if fit.validation_mcc >= needed), None)
    if count is None:
        return None
    at_most = scorer.with_intervals(search.top(count).test_margins).mcc_interval[1]
    return count if at_most >= max(KEPT_SHARE * all_units.mcc, CLEAR_MCC) else None


def _rejection(scores: Sequence[ScoresWithIntervals], luck: float, rarer: int) -> Verdict | None:
    if any(own.beats(luck) for own in scores):
        return Verdict.TOO_LITTLE_DATA if rarer < FEWEST_TO_CLAIM else None
    return Verdict.TOO_LITTLE_DATA if rarer < FEWEST_TO_DENY else Verdict.NOT_FOUND


def investigate(
    target: Target,
    trained: Features,
    untrained: Features,
    ngrams: Fit,
    seed: int,
    say: Callable[[str], None] = lambda _phase: None,
) -> Finding:
    random, test = np.random.default_rng(seed), part_of(target, TEST)
    scorer = Scorer(target.y[test], target.rows.family[test], seed)
    say("searching the units")
    search = search_units(trained, target)
    say("searching the untrained model")
    baseline = search_units(untrained, target)
    say("running the other controls")
    all_units = scorer.with_intervals(search.all_units.test_margins)
    best_unit = scorer.with_intervals(search.top(1).test_margins)
    curve = unit_curve(search, scorer, random)
    permuted = permuted_labels(trained, target, random)
    texts = [len(set(target.rows.family[test][target.y[test] == side])) for side in (NO, YES)]
    rejection = _rejection([all_units, best_unit], permuted.highest_auroc, min(texts))
    needed = None if rejection else _units_needed(search, scorer, all_units)
    if needed == 1 and not best_unit.beats(permuted.highest_auroc):
        needed = None  # A unit that may be luck carries nothing.
    gain = scorer.auroc_gain(search.all_units.test_margins, baseline.all_units.test_margins)
    # Training may also have gathered into a few units what an untrained model spreads over all.
    few = (own.top(needed).test_margins for own in (search, baseline) if needed)
    is_learned = gain[0] > 0 or (needed is not None and scorer.auroc_gain(*few)[0] > 0)
    by_units = {None: Verdict.DISTRIBUTED, 1: Verdict.SINGLE_UNIT}.get(needed, Verdict.FEW_UNITS)
    verdict = rejection or (by_units if is_learned else Verdict.NOT_LEARNED)
    majority = np.full(len(test), search.problem.y[TRAIN].mean() - 0.5)
    units = [search.describe_unit(unit) for unit in search.order[:FEW]]
    return Finding(
        target.name,
        target.classes,
        verdict,
        units_needed=needed,
        beats_untrained=is_learned,
        feature=search.feature,
        ranking=search.ranking,
        rows=RowCounts(target.rows.noun, *map(len, search.problem.y)),
        test_texts=texts,
        units=[rule.unit for rule in units],
        unit_details=units,
        all_units=AllUnits(
            scores=all_units,
            site=search.all_units_site,
            nonzero_weights=int(np.count_nonzero(search.all_units.model.coef_)),
        ),
        best_unit=BestUnit(scores=best_unit, rule=units[0]),
        controls=Controls(
            majority=scorer.points(majority),
            ngrams=scorer.with_intervals(ngrams.test_margins),
            untrained=UntrainedControl(
                scorer.with_intervals(baseline.all_units.test_margins),
                scorer.with_intervals(baseline.top(1).test_margins),
                gain,
            ),
            permuted=permuted,
        ),
        unit_curve=curve,
        label_curve=label_curve(search.problem, ngrams.problem, scorer, random),
    )
