"""The probe's findings as one HTML page that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from textnets.evaluation.pages import template
from textnets.models.probeable import Site
from textnets.probing.pictures import concept_picture
from textnets.probing.verdict import NOT_FOUND, TOO_LITTLE, is_rejected


def in_plain_words(finding: Mapping[str, Any]) -> str:
    best, every = finding["best_unit"], finding["all_units"]
    compared = f"MCC {best['mcc']:.2f}, against {every['mcc']:.2f} for all units together"
    claim = {
        "single unit": f"Unit {best['unit']} carries it almost alone: {compared}.",
        "few units": f"{finding['units_needed']} units carry most of it. The best has {compared}.",
        "distributed": f"It takes many units together to predict it. The best has {compared}.",
        NOT_FOUND: "The units predict it no better than they predict shuffled labels.",
        TOO_LITTLE: f"The test part has only {min(finding['test_texts'])} texts on one side, which "
        "can neither show it nor rule it out. Add data, or raise --max-documents.",
    }[finding["verdict"]]
    if is_rejected(finding):
        return claim
    if finding["beats_untrained"]:
        return f"{claim} The trained model beats the untrained one."
    return f"{claim} The trained model does not clearly beat the untrained one."


def render(
    result: Mapping[str, Any], exhibits: Sequence[Mapping[str, Any]], sites: Mapping[str, Site]
) -> str:
    """`exhibits` go with the result's concepts."""

    def picture(finding: Mapping[str, Any], exhibit: Mapping[str, Any]) -> str:
        return base64.b64encode(concept_picture(finding, exhibit["values"])).decode()

    return template(Path(__file__).with_name("report.html")).render(
        **result,
        exhibits=exhibits,
        picture=picture,
        in_plain_words=in_plain_words,
        is_rejected=is_rejected,
        sites=sites,
    )


def atlas_page(atlas: Mapping[str, Any]) -> str:
    return template(Path(__file__).with_name("atlas.html")).render(atlas=atlas)
