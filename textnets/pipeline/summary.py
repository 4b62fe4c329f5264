"""`index.html`: a pipeline's results on one page."""

from collections.abc import Sequence
from pathlib import Path

from textnets.io.durations import spoken
from textnets.pages.drawing import draw_lines, new_panels, render_figure
from textnets.pages.render import render_page
from textnets.pipeline.planner import CLASSIFIER_SWEEP, FEATURES
from textnets.pipeline.results import PipelineResult
from textnets.training.loop import Report

INDEX = "index.html"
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


def summary_page(
    result: PipelineResult, lm: Sequence[Report], classifier: Sequence[Report]
) -> bytes:
    planned = {stage.name: stage.seconds for stage in result.plan.stages}
    if FEATURES in planned:  # The sweep computes them.
        planned[CLASSIFIER_SWEEP] += planned.pop(FEATURES)
    return render_page(
        Path(__file__).with_name(INDEX),
        result=result,
        planned=planned,
        curves=_curves([*lm, *(classifier if result.classifier else ())]),
        spoken=spoken,
    )
