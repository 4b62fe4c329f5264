"""What a sweep leaves in `--out`: its page, its trials as a table, and the best one as a recipe."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from matplotlib.figure import Figure

from textnets.config.recipes import MULTI_LABEL
from textnets.config.spaces import Dimension, Space
from textnets.io.outputs import Ledger, Outputs, csv_bytes
from textnets.io.storage import Location
from textnets.models.settings import BUDGET_KEYS, Values
from textnets.pages.metrics import spoken_metric
from textnets.pages.render import (
    BLUE,
    ORANGE,
    new_panels,
    plain_label,
    render_page,
    render_panels,
    use_log_scale,
)
from textnets.runs.folder import RunFolder, storable
from textnets.runs.record import RunResult, TrialResult
from textnets.runs.sweep_effects import FIRST_RUNG, importances, what_mattered

WHOLE = "100%"
REPORT, TRIALS, BEST = FILES = ("report.html", "trials.csv", "best.yaml")
EDGE = 0.1  # of a range


def sweep_figure(trials: Sequence[TrialResult], metric: str) -> Figure:
    """Points of one colour have had the same share of the budget, and only those compare."""
    keys, metric = list(trials[0].settings), spoken_metric(metric)
    figure, (*panels, by_time) = new_panels(len(keys) + 1)
    for share, colour, marker in ((FIRST_RUNG, ORANGE, "x"), (WHOLE, BLUE, "o")):
        chosen = [trial for trial in trials if share in trial.scores_by_share]
        scores = [trial.scores_by_share[share] for trial in chosen]
        for panel, key in zip(panels, keys, strict=True):
            values = [trial.settings[key] for trial in trials]
            numeric = all(type(value) in (int, float) for value in values)
            x = [t.settings[key] if numeric else plain_label(t.settings[key]) for t in chosen]
            panel.scatter(x, scores, color=colour, marker=marker, label=f"after {share}")
            is_wide = numeric and 0 < 5 * min(values) < max(values)
            panel.set(xlabel=key, ylabel=metric)
            if is_wide:
                use_log_scale(panel)
        seconds = [trial.seconds_by_share[share] for trial in chosen]
        by_time.scatter(seconds, scores, color=colour, marker=marker)
    by_time.set(xlabel="seconds of training", ylabel=metric)
    for first in panels[:1]:
        first.legend(fontsize=8)
    return figure


def best_values(space: Space, best: TrialResult) -> Values:
    """Without the budget, which was a trial's."""
    unwanted = (*BUDGET_KEYS, MULTI_LABEL, "model.kind")
    values = {key: x for key, x in (space.fixed | best.settings).items() if key not in unwanted}
    return {"recipe": space.fixed["model.kind"]} | values


def _edge(dimension: Dimension, value: Any) -> str | None:
    values = dimension.values
    if not all(type(x) in (int, float) for x in values) or min(values) == max(values):
        return None
    scale = math.log if dimension.kind == "loguniform" else float
    place = (scale(value) - scale(min(values))) / (scale(max(values)) - scale(min(values)))
    margin = 0 if dimension.kind == "choice" else EDGE
    return "low" if place <= margin else "high" if place >= 1 - margin else None


def edges(space: Space, best: TrialResult) -> dict[str, str]:
    """The keys whose best value lies at the "low" or the "high" end of what was searched."""
    found = {key: _edge(own, best.settings[key]) for key, own in space.searched.items()}
    return {key: end for key, end in found.items() if end}


def _trials_table(trials: Sequence[TrialResult]) -> bytes:
    rows = [
        {"trial": t.trial, "status": str(t.status), "score": t.score, "steps": t.steps}
        | {f"score_after_{share}": t.scores_by_share.get(share) for share in ("25%", "50%", "100%")}
        | t.settings
        | {"error": t.error}
        for t in trials
    ]
    return csv_bytes(rows, last="error".__eq__)


def write_sweep_report(space: Space, result: RunResult, outputs: Outputs) -> RunResult:
    assert result.trials
    trials, metric = result.trials, space.settings().metric.name
    recipe = yaml.safe_dump(storable(best_values(space, trials[0])), sort_keys=False)
    name = result.model.removeprefix("models:/").rpartition("/")[0]
    arguments = outputs.folder / BEST, "--data", result.corpus, "--name", name
    page = render_page(
        Path(__file__).with_name("sweep.html"),
        result=result,
        metric=metric,
        pictures=render_panels(sweep_figure(trials, metric)),
        what_mattered=what_mattered(trials, space.settings().metric),
        command=shlex.join(["textnets", "train", *map(str, arguments)]),
        edges=edges(space, trials[0]),
        importances=importances(space, trials),
        recipe=recipe,
    )
    outputs.write({TRIALS: _trials_table(trials), BEST: recipe.encode(), REPORT: page})
    folder = outputs.folder
    return replace(result, report=str(folder / REPORT), best_recipe=str(folder / BEST))


def ledger_of(sweep: RunFolder, folder: Location, overwrite: bool) -> Ledger:
    """Returns the ledger that lets this sweep, and no other, rewrite its report in `folder`."""
    ledger, table = Ledger(folder, f"sweep {sweep.location.name}", overwrite), folder / TRIALS
    trials = result.trials if (result := sweep.record().result) else None
    if trials and table.is_file() and table.read_bytes() == _trials_table(trials):
        return ledger.adopt([folder / name for name in FILES], written_last=table)
    return ledger
