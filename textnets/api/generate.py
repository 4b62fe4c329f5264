"""Sampling text, with units held at given values."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

from textnets.bundle import probeable_of, steering_of
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.models.provenance import StoredFinding
from textnets.records import Json
from textnets.registry.opening import NamedModel, open_model

logger = logging.getLogger(__name__)


class Clamp(NamedTuple):
    unit: int
    value: float
    site: str | None = None  # where a probe found the unit


def _site_of(opened: NamedModel, finding: StoredFinding) -> str | None:
    """An older finding did not record its site, which matters only if the model has layers."""
    if finding.site:
        return finding.site
    units = probeable_of(opened.model)
    first, *others = map(units.steering, units.sites)
    if any(other != first for other in others):
        raise UserError(
            f"The finding for {finding.concept} does not say in which layer its unit lies. "
            f"Probe {opened.name} again, or give its unit as --site SITE --clamp UNIT=VALUE."
        )
    return None


def _common_site(opened: NamedModel, clamps: Sequence[Clamp], given: str | None) -> str | None:
    sites = list(dict.fromkeys(filter(None, [given, *(clamp.site for clamp in clamps)])))
    layers = [steering_of(opened.model, site)[0] for site in sites]
    if any(layer != layers[0] for layer in layers):
        raise UserError(
            f"The units to hold lie in different layers ({', '.join(sites)}), and a sample holds "
            "those of one. Drop --site, or one of the concepts."
        )
    return sites[0] if sites else None


def _clamp(opened: NamedModel, assignment: str) -> Clamp:
    """UNIT=NUMBER, or CONCEPT=CLASS for a concept that a probe has studied."""
    name, _, value = assignment.rpartition("=")
    if name.isdecimal():
        try:
            if math.isfinite(float(value)):
                return Clamp(int(name), float(value))
        except ValueError:
            pass
        raise UserError(f"--clamp {assignment}: a unit is held at a number, as in {name}=1.5.")
    choices = {
        f"{finding.concept.removesuffix(f':{side}')}={side}": (finding, held)
        for finding in opened.model._provenance.findings
        for side, held in finding.clamps.items()
    }
    if assignment not in choices:
        found = f"The probe's findings allow: {', '.join(choices)}." if choices else ""
        raise UserError(
            f"--clamp {assignment} is neither UNIT=VALUE nor a finding of this model. "
            + (found or f"Find a unit first: textnets probe {opened.name} --concept sentiment ...")
        )
    finding, held = choices[assignment]
    if finding.verdict != "single unit":
        logger.warning(
            "The verdict on %s was %r, so one unit may change little.", name, finding.verdict
        )
    return Clamp(finding.units[0], held, _site_of(opened, finding))


def generate(
    model: PathLike,
    prompt: str,
    clamps: Sequence[str],
    length: int,
    temperature: float,
    seed: int,
    site: str | None = None,
) -> Json:
    opened = open_model(model)
    steering_of(opened.model, site)
    held = [_clamp(opened, assignment) for assignment in clamps]
    site, clamp = _common_site(opened, held, site), {unit: value for unit, value, _ in held}
    text = opened.model.generate(
        prompt, length=length, temperature=temperature, seed=seed, clamp=clamp, site=site
    )
    return {"model": opened.name, "text": text, "clamp": clamp, "site": site}
