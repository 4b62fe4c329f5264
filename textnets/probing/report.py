"""The probe's findings as one HTML page that needs no network."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from textnets.models.probeable import Site
from textnets.pages.render import render_page
from textnets.probing.pictures import concept_picture
from textnets.probing.results import Finding, ProbeProvenance, Verdict
from textnets.probing.study import Exhibit
from textnets.records import Json, to_json


def in_plain_words(finding: Finding) -> str:
    best, every = finding.best_unit.scores, finding.all_units.scores
    claim = {
        Verdict.SINGLE_UNIT: f"Unit {finding.units[0]} carries it almost alone.",
        Verdict.FEW_UNITS: f"{finding.units_needed} units carry most of it.",
        Verdict.DISTRIBUTED: "It takes many units together to predict it.",
        Verdict.NOT_LEARNED: "The units predict it, but not clearly better than before training.",
        Verdict.NOT_FOUND: "The units predict it no better than they predict shuffled labels.",
        Verdict.TOO_LITTLE_DATA: f"The test part has only {min(finding.test_texts)} texts on one "
        "side, which can neither show it nor rule it out. Add data, or raise --max-documents.",
    }[finding.verdict]
    if finding.verdict.is_rejection:
        return claim
    before = finding.controls.untrained
    return (
        f"{claim} All units have MCC {every.mcc:.2f} and AUROC {every.auroc:.2f}, where the "
        f"untrained model's have {before.all_units.mcc:.2f} and {before.all_units.auroc:.2f}. The "
        f"best unit has MCC {best.mcc:.2f}, and the untrained one's {before.best_unit.mcc:.2f}."
    )


def report_page(
    found: Sequence[tuple[Finding, Exhibit]], provenance: ProbeProvenance, sites: Mapping[str, Site]
) -> bytes:
    return render_page(
        Path(__file__).with_name("report.html"),
        found=found,
        provenance=to_json(provenance),
        picture=lambda finding, exhibit: concept_picture(finding, exhibit.values),
        in_plain_words=in_plain_words,
        sites=sites,
    )


def atlas_page(atlas: Json) -> bytes:
    return render_page(Path(__file__).with_name("atlas.html"), atlas=atlas)
