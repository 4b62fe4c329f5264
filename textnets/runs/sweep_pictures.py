"""A sweep's scores against each setting and against time."""

from collections.abc import Sequence

from textnets.pages.drawing import (
    BLUE,
    ORANGE,
    new_panels,
    plain_label,
    render_figure,
    use_log_scale,
)
from textnets.runs.record import TrialResult

FIRST_RUNG, WHOLE = "25%", "100%"


def sweep_picture(trials: Sequence[TrialResult], metric: str) -> bytes:
    """Points of one colour have had the same share of the budget, and only those compare."""
    keys = list(trials[0].settings)
    figure, (*panels, by_time) = new_panels(len(keys) + 1, 3.2)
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
    return render_figure(figure)
