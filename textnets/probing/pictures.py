"""The pictures in a probe's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from textnets.evaluation.drawing import (
    BLUE,
    GREY,
    ORANGE,
    Series,
    draw_lines,
    new_panels,
    plain_label,
    render_figure,
)


def concept_picture(finding: Mapping[str, Any], values: Sequence[np.ndarray]) -> bytes:
    """SVG: the best unit's histogram by class, and the curves over units and over labels."""
    figure, (histogram, by_units, by_labels) = new_panels(3)
    bins = np.histogram_bin_edges(np.concatenate(values).astype(float), 36).tolist()
    for side, name, colour in zip(values, finding["classes"], (ORANGE, BLUE), strict=True):
        histogram.hist(side, bins, density=True, alpha=0.6, color=colour, label=plain_label(name))
    histogram.axvline(
        finding["best_unit"]["threshold"], color=GREY, linestyle="--", label="threshold"
    )
    histogram.set(xlabel=f"unit {finding['units'][0]} on the test part", yticks=[])
    if all((side == 0).mean() > 0.5 for side in values[:1]):  # a sparse unit is mostly silent
        histogram.set(yscale="log", yticks=[])
        histogram.minorticks_off()
    histogram.legend(fontsize=8, frameon=False)

    def series(curve: str, x: str, names: Mapping[str, str], metric: str) -> Series:
        points = finding[curve]
        return {
            name: ([p[x] for p in points], [p[key][metric] for p in points])
            for key, name in names.items()
        }

    by_units.axhline(finding["all_units"]["mcc"], color=GREY, linestyle="--", label="all units")
    draw_lines(
        by_units,
        series("unit_curve", "k", {"best": "best k", "random": "random k"}, "mcc"),
        "units used (k)",
        "MCC",
    )
    counts = [point["k"] for point in finding["unit_curve"]]
    by_units.set_xticks(counts, list(map(str, counts)))
    by_units.minorticks_off()
    names = {"all_units": "all units", "best_unit": "best unit", "ngrams": "n-grams"}
    if finding["label_curve"]:
        draw_lines(by_labels, series("label_curve", "labels", names, "mcc"), "labels used", "MCC")
    return render_figure(figure, "svg")
