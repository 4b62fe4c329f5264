"""The probe's findings as one HTML page that needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from textnets.models.probeable import Site
from textnets.pages.render import (
    BLUE,
    GREY,
    ORANGE,
    draw_lines,
    new_panels,
    plain_label,
    render_page,
    render_panels,
)
from textnets.probing.results import Finding, ProbeProvenance
from textnets.probing.study import Exhibit
from textnets.probing.wording import account_of
from textnets.records import Json, to_json


def concept_picture(finding: Finding, values: Sequence[np.ndarray]) -> dict[str, bytes]:
    """Returns the best unit's histogram by class, and the curves over units and over labels."""
    figure, (histogram, by_units, by_labels) = new_panels(3)
    bins = np.histogram_bin_edges(np.concatenate(values).astype(float), 36).tolist()
    for side, name, colour in zip(values, finding.classes, (ORANGE, BLUE), strict=True):
        histogram.hist(side, bins, density=True, alpha=0.6, color=colour, label=plain_label(name))
    histogram.axvline(
        finding.best_unit.rule.threshold, color=GREY, linestyle="--", label="threshold"
    )
    histogram.set(xlabel=f"unit {finding.units[0]} on the test part", yticks=[])
    if all((side == 0).mean() > 0.5 for side in values[:1]):  # a sparse unit is mostly silent
        histogram.set(yscale="log", yticks=[])
        histogram.minorticks_off()
    histogram.legend(fontsize=8, frameon=False)

    units, counts = finding.unit_curve, [point.k for point in finding.unit_curve]
    by_units.axhline(finding.all_units.scores.mcc, color=GREY, linestyle="--", label="all units")
    lines = {
        "best k": (counts, [point.best.mcc for point in units]),
        "random k": (counts, [point.random.mcc for point in units]),
    }
    draw_lines(by_units, lines, "units used (k)", "MCC")
    by_units.set_xticks(counts, list(map(str, counts)))
    by_units.minorticks_off()
    if points := finding.label_curve:
        labels = [point.labels for point in points]
        lines = {
            "all units": (labels, [point.all_units.mcc for point in points]),
            "best unit": (labels, [point.best_unit.mcc for point in points]),
            "n-grams": (labels, [point.ngrams.mcc for point in points]),
        }
        draw_lines(by_labels, lines, "labels used", "MCC")
    return render_panels(figure)


def report_page(
    found: Sequence[tuple[Finding, Exhibit]], provenance: ProbeProvenance, sites: Mapping[str, Site]
) -> bytes:
    return render_page(
        Path(__file__).with_name("report.html"),
        found=found,
        provenance=to_json(provenance),
        picture=lambda finding, exhibit: concept_picture(finding, exhibit.values),
        account_of=account_of,
        sites=sites,
    )


def atlas_page(atlas: Json) -> bytes:
    return render_page(Path(__file__).with_name("atlas.html"), atlas=atlas)
