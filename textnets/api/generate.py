"""Sampling text, with units held at given values."""

import logging
import math
from collections.abc import Sequence
from typing import Any

from textnets.bundle import steering_of
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.registry.opening import NamedModel, open_model

logger = logging.getLogger(__name__)


def _clamp(opened: NamedModel, assignment: str) -> tuple[int, float]:
    """UNIT=NUMBER, or CONCEPT=CLASS for a concept that a probe has studied."""
    name, _, value = assignment.rpartition("=")
    if name.isdecimal():
        try:
            if math.isfinite(float(value)):
                return int(name), float(value)
        except ValueError:
            pass
        raise UserError(f"--clamp {assignment}: a unit is held at a number, as in {name}=1.5.")
    choices = {
        f"{finding['concept'].removesuffix(f':{side}')}={side}": (finding, held)
        for finding in opened.model.info.get("findings", [])
        for side, held in finding["clamps"].items()
    }
    if assignment not in choices:
        found = f"The probe's findings allow: {', '.join(choices)}." if choices else ""
        raise UserError(
            f"--clamp {assignment} is neither UNIT=VALUE nor a finding of this model. "
            + (found or f"Find a unit first: textnets probe {opened.name} --concept sentiment ...")
        )
    finding, held = choices[assignment]
    if finding["verdict"] != "single unit":
        logger.warning(
            "The verdict on %s was %r, so one unit may change little.", name, finding["verdict"]
        )
    return finding["units"][0], held


def generate(
    model: PathLike,
    prompt: str,
    clamps: Sequence[str],
    length: int,
    temperature: float,
    seed: int,
    site: str | None = None,
) -> dict[str, Any]:
    opened = open_model(model)
    steering_of(opened.model, site)
    clamp = dict(_clamp(opened, assignment) for assignment in clamps)
    text = opened.model.generate(
        prompt, length=length, temperature=temperature, seed=seed, clamp=clamp, site=site
    )
    return {"model": opened.name, "text": text, "clamp": clamp}
