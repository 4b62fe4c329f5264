"""`index.html`: what a pipeline found, and then each stage's part."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from textnets.io.progress import spoken
from textnets.pages.render import draw_lines, new_panels, render_page, render_panels
from textnets.pipeline.conclusions import conclusions_of, telling_themes
from textnets.pipeline.journal import INDEX
from textnets.pipeline.planner import LANGUAGE_MODEL, Stage, helper_of
from textnets.pipeline.stages import all_stages
from textnets.pipeline.stages.champion import TOKEN_CLASSIFIER
from textnets.pipeline.stages.classifier import FINAL
from textnets.probing.wording import account_of
from textnets.records import Json
from textnets.training.loop import Report

CURVES = {  # For each axis, each line's stage and metric.
    "bits per byte": {"language model": (LANGUAGE_MODEL, "val_bits_per_byte")},
    "MCC for sentiment": {
        "best unit": (LANGUAGE_MODEL, "sentiment/best_unit_mcc"),
        "all units": (LANGUAGE_MODEL, "sentiment/all_units_mcc"),
    },
    "accuracy": {stage: (stage, "val_accuracy") for stage in (FINAL, TOKEN_CLASSIFIER)},
}
Reports = Mapping[str, Sequence[Report]]  # of the final runs, by stage


def _curves(reports: Reports) -> dict[str, bytes]:
    def curve(stage: str, key: str) -> tuple[list[float], list[float]]:
        found = [report.metrics for report in reports.get(stage, ()) if key in report.metrics]
        return [own["bytes_seen"] / 1e6 for own in found], [own[key] for own in found]

    each = {
        axis: {name: curve(*line) for name, line in own.items()} for axis, own in CURVES.items()
    }
    drawn = {axis: lines for axis, lines in each.items() if any(x for x, _ in lines.values())}
    figure, panels = new_panels(len(drawn))
    for panel, (axis, lines) in zip(panels, drawn.items(), strict=True):
        draw_lines(panel, {name: line for name, line in lines.items() if line[0]}, "MB read", axis)
    return render_panels(figure)


def summary_page(result: Json, data_name: str, stages: Sequence[Stage], reports: Reports) -> bytes:
    """`stages` are those that gave a result."""
    planned = {stage.name: stage.seconds for stage in result["plan"].stages}
    for stage in stages:
        if helper := helper_of(stage, all_stages()):
            planned[stage.name] += planned.pop(helper)
    read = max((own.metrics["bytes_seen"] for own in reports.get(LANGUAGE_MODEL, ())), default=0)
    return render_page(
        Path(__file__).with_name(INDEX),
        [stage.summary for stage in sorted(stages, key=lambda stage: stage.place)],
        result=result,
        data_name=data_name,
        conclusions=conclusions_of(result, read),
        telling_themes=telling_themes(result),
        account_of=account_of,
        planned=planned,
        curves=_curves(reports),
        spoken=spoken,
    )
