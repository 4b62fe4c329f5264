"""Which of a sweep's settings mattered, as far as its trials can tell."""

from collections.abc import Sequence
from statistics import fmean

from textnets.config.spaces import Space
from textnets.models.tasks import Metric
from textnets.runs.record import TrialResult

FIRST_RUNG = "25%"  # Only there have the weak trials a score too.
LEAST_TRIALS, LEAST_TRIALS_FOR_IMPORTANCE = 6, 8
FALSE_ALARMS = 0.05  # for all settings together


def _scored(trials: Sequence[TrialResult]) -> list[TrialResult]:
    return [trial for trial in trials if FIRST_RUNG in trial.scores_by_share]


def _effect(values: Sequence[object], scores: Sequence[float]) -> tuple[float, str]:
    """Returns a p-value by ranks, and what the scores did. Higher scores are better."""
    from scipy import stats

    groups = {x: [y for own, y in zip(values, scores, strict=True) if own == x] for x in values}
    if len(groups) < 2:
        return 1, ""
    best = max(groups, key=lambda value: fmean(groups[value]))
    found = [(stats.kruskal(*groups.values()).pvalue, f"{best} did best")]
    if all(type(value) in (int, float) for value in values):
        trend = stats.spearmanr(values, scores)
        found.append(
            (trend.pvalue, f"{'higher' if trend.statistic > 0 else 'lower'} values did better")
        )
    chance, said = min(found)
    return chance * len(found), said


def what_mattered(trials: Sequence[TrialResult], metric: Metric) -> list[str]:
    keys, scored = list(trials[0].settings), _scored(trials)
    scores = [metric.signed(trial.scores_by_share[FIRST_RUNG]) for trial in scored]
    more = "A larger num_samples, with the --time for it, would tell more."
    if not keys:
        return ["No setting was searched."]
    if len(scored) < LEAST_TRIALS or len(set(scores)) < 2:
        return [f"These few trials cannot tell which setting mattered. {more}"]
    effects = {key: _effect([trial.settings[key] for trial in scored], scores) for key in keys}
    clear = {
        key: said for key, (chance, said) in effects.items() if chance * len(keys) < FALSE_ALARMS
    }
    sentences = [f"{key} mattered: {said}." for key, said in clear.items()]
    if rest := [key for key in keys if key not in clear]:
        sentences.append(
            f"The trials cannot tell whether these mattered: {', '.join(rest)}. {more}"
        )
    return sentences


def importances(space: Space, trials: Sequence[TrialResult]) -> dict[str, float]:
    """Returns Optuna's, from the scores at the first rung."""
    import optuna
    from optuna import distributions, importance

    scored = _scored(trials)
    if len({t.scores_by_share[FIRST_RUNG] for t in scored}) < LEAST_TRIALS_FOR_IMPORTANCE:
        return {}
    ranges: dict[str, distributions.BaseDistribution] = {
        key: distributions.CategoricalDistribution(own.values)
        if own.kind == "choice"
        else distributions.FloatDistribution(own.values[0], own.values[1], own.kind == "loguniform")
        for key, own in space.searched.items()
    }
    study = optuna.create_study()
    for trial in scored:
        score = trial.scores_by_share[FIRST_RUNG]
        study.add_trial(
            optuna.create_trial(params=trial.settings, distributions=ranges, value=score)
        )
    evaluator = importance.FanovaImportanceEvaluator(seed=0)
    return importance.get_param_importances(study, evaluator=evaluator)
