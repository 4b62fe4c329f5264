"""The probe's findings as one HTML page that needs no network."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from textnets.models.probeable import Site
from textnets.probing.pictures import concept_picture


def in_plain_words(finding: Mapping[str, Any]) -> str:
    best, every = finding["best_unit"], finding["all_units"]
    compared = f"MCC {best['mcc']:.2f}, against {every['mcc']:.2f} for all units together"
    claim = {
        "single unit": f"Unit {best['unit']} carries it almost alone: {compared}.",
        "few units": f"{finding['units_needed']} units carry most of it. The best has {compared}.",
        "distributed": f"It takes many units together to predict it. The best has {compared}.",
        "not found": "The units predict it no better than they predict shuffled labels.",
    }[finding["verdict"]]
    if finding["beats_untrained"]:
        return f"{claim} The trained model beats the untrained one."
    return f"{claim} The trained model does not clearly beat the untrained one."


def render(
    result: Mapping[str, Any], exhibits: Sequence[Mapping[str, Any]], sites: Mapping[str, Site]
) -> str:
    """`exhibits` go with the result's concepts, or with its units if it has none."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )

    def picture(finding: Mapping[str, Any], exhibit: Mapping[str, Any]) -> str:
        return base64.b64encode(concept_picture(finding, exhibit["values"])).decode()

    return templates.get_template("report.html").render(
        **result,
        exhibits=exhibits,
        picture=picture,
        in_plain_words=in_plain_words,
        sites=sites,
    )
