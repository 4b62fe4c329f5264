"""`index.html`: a pipeline's results on one page."""

from collections.abc import Sequence
from pathlib import Path

from textnets.io.durations import spoken
from textnets.pages.drawing import draw_lines, new_panels, render_figure
from textnets.pages.render import render_page
from textnets.pipeline.journal import INDEX
from textnets.pipeline.planner import LANGUAGE_MODEL, Stage, helper_of
from textnets.pipeline.stages import all_stages
from textnets.records import Json
from textnets.training.loop import Report

CURVES = {
    "bits per byte": {"language model": "val_bits_per_byte"},
    "MCC for sentiment": {
        "best unit": "sentiment/best_unit_mcc",
        "all units": "sentiment/all_units_mcc",
    },
    "accuracy": {"classifier": "val_accuracy"},
}


def _curves(reports: Sequence[Report]) -> bytes:
    def curve(key: str) -> tuple[list[float], list[float]]:
        found = [report.metrics for report in reports if key in report.metrics]
        return [own["bytes_seen"] / 1e6 for own in found], [own[key] for own in found]

    each = {axis: {name: curve(key) for name, key in own.items()} for axis, own in CURVES.items()}
    drawn = {axis: lines for axis, lines in each.items() if any(x for x, _ in lines.values())}
    figure, panels = new_panels(len(drawn))
    for panel, (axis, lines) in zip(panels, drawn.items(), strict=True):
        draw_lines(panel, lines, "MB read", axis)
    return render_figure(figure)


def summary_page(result: Json, stages: Sequence[Stage], reports: Sequence[Report]) -> bytes:
    """`stages` are those that gave a result, and `reports` come from the final runs."""
    planned = {stage.name: stage.seconds for stage in result["plan"].stages}
    for stage in stages:
        if helper := helper_of(stage, all_stages()):
            planned[stage.name] += planned.pop(helper)
    # What was found in the language model comes before the models themselves.
    first = 1 + [stage.name for stage in stages].index(LANGUAGE_MODEL)
    return render_page(
        Path(__file__).with_name(INDEX),
        [stage.summary for stage in (*stages[first:], *stages[:first])],
        result=result,
        planned=planned,
        curves=_curves(reports),
        spoken=spoken,
    )
