"""Sampling text, steered along a concept or with units held at given values."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from textnets.bundle import (
    Model,
    as_trained,
    probeable_of,
    require_length,
    steering_of,
)
from textnets.errors import UserError, listing
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import PathLike
from textnets.models.lstm.guided import USUAL_STRENGTH, write_for_class
from textnets.models.lstm.network import CharLM
from textnets.models.provenance import SUPERVISED_SITE, Direction, StoredFinding
from textnets.probing.concepts import concept_named, sampler_for, targets_of
from textnets.probing.directions import find_direction, steerable_sites, write_along
from textnets.probing.documents import sample_documents
from textnets.probing.results import Verdict
from textnets.probing.rows import ProbeRows, texts_for
from textnets.records import Json
from textnets.registry.opening import open_model

logger = logging.getLogger(__name__)


DOCUMENTS, READ_CHARS, BATCH = 2000, 1000, 256


def _choices(name: str, classes: tuple[str, str]) -> dict[str, int]:
    """How a user names each side of a target, with its sign."""
    concept = name.removesuffix(f":{classes[1]}")
    against = {f"{concept}={classes[0]}": -1} if concept == name else {}
    return against | {f"{concept}={classes[1]}": 1}


def _from_data(
    opened: Model, wanted: str, data: Sequence[PathLike], options: ReadOptions
) -> tuple[Direction, int]:
    model, concept = probeable_of(opened), concept_named(wanted.partition("=")[0])
    if concept.per_position:
        raise UserError("--steer takes a concept of whole texts: sentiment or label.")
    options, sampler = as_trained(options, opened), sampler_for([concept], 0)
    documents = sample_documents(data, options, DOCUMENTS, sampler)
    targets = targets_of(concept, documents, ProbeRows.of_documents(documents))
    known = {x: (t, sign) for t in targets for x, sign in _choices(t.name, t.classes).items()}
    if wanted not in known:
        raise UserError(
            f"The data has no {wanted}. Give --steer one of {listing(list(known), 30)}."
        )
    (target, sign), sites = known[wanted], list(steerable_sites(model))
    texts, parts = [text[:READ_CHARS] for text in texts_for(model, documents)], []
    with progress_bar("Finding the direction", len(texts) + BATCH) as update:
        for start in range(0, len(texts), BATCH):
            update(start, "reading")
            parts.append(model.read(texts[start : start + BATCH], (), sites).of_documents)
        features = {site: np.concatenate([part[site] for part in parts]) for site in sites}
        direction, steered = find_direction(
            model, documents, target, features, 0, lambda phase: update(len(texts), phase)
        )
    if not steered.works:
        logger.warning("Steering moved this model's samples by only %+.2f.", steered.effect)
    return direction, sign


def direction_for(
    opened: Model, wanted: str, data: Sequence[PathLike], options: ReadOptions
) -> tuple[Direction, int]:
    """`wanted` is CONCEPT=CLASS. Also returns the sign that leads towards that class."""
    if not steerable_sites(probeable_of(opened)):
        raise UserError(f"{opened.name} cannot be steered. Name a language model, or use --clamp.")
    if data:
        return _from_data(opened, wanted, data, options)
    stored = {
        choice: (finding.direction, sign)
        for finding in opened.provenance.findings
        if finding.direction
        for choice, sign in _choices(finding.concept, finding.direction.classes).items()
    }
    if wanted not in stored:
        known = f" Its probes allow {listing(list(stored), 30)}." if stored else ""
        raise UserError(
            f"No probe of {opened.name} has stored a direction for {wanted}.{known} "
            "Give labelled texts with --data."
        )
    concept = wanted.partition("=")[0]
    for finding in opened.provenance.findings:
        if finding.direction is stored[wanted][0] and finding.verdict == Verdict.NOT_LEARNED:
            logger.warning(
                "The probe's verdict on %s was 'not learned', so steering will change little. "
                "Teach it: textnets train char-lstm --supervise %s --data CORPUS --name NAME",
                *(finding.concept, concept),
            )
    return stored[wanted]


def _taught_class(opened: Model, wanted: str) -> int | None:
    """Returns the class's number, or None if the model was not taught its concept."""
    taught, (concept, _, name) = opened.provenance.supervised, wanted.partition("=")
    if not taught or concept != taught.concept:
        return None
    if name not in taught.classes:
        known = listing([f"{concept}={own}" for own in taught.classes], 30)
        raise UserError(f"{opened.name} was not taught {wanted}. Give --steer one of {known}.")
    return taught.classes.index(name)


class Clamp(NamedTuple):
    unit: int
    value: float
    site: str | None = None  # where a probe found the unit


def _site_of(opened: Model, finding: StoredFinding) -> str | None:
    """An older finding did not record its site, which matters only if the model has layers."""
    if finding.site:
        return finding.site
    units = probeable_of(opened)
    first, *others = map(units.steering, units.sites)
    if any(other != first for other in others):
        raise UserError(
            f"The finding for {finding.concept} does not say in which layer its unit lies. "
            f"Probe {opened.name} again, or give its unit as --site SITE --clamp UNIT=VALUE."
        )
    return None


def _common_site(opened: Model, clamps: Sequence[Clamp], given: str | None) -> str | None:
    sites = list(dict.fromkeys(filter(None, [given, *(clamp.site for clamp in clamps)])))
    layers = [steering_of(opened, site)[0] for site in sites]
    if any(layer != layers[0] for layer in layers):
        raise UserError(
            f"The units to hold lie in different layers ({', '.join(sites)}), and a sample holds "
            "those of one. Drop --site, or one of the concepts."
        )
    return sites[0] if sites else None


def _clamp(opened: Model, assignment: str) -> Clamp:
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
        for finding in opened.provenance.findings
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
    options: ReadOptions,
    *,
    prompt: str,
    clamps: Sequence[str],
    length: int,
    temperature: float,
    seed: int,
    site: str | None,
    steer: str | None,
    data: Sequence[PathLike],
    strength: float | None,
    samples: int,
) -> Json:
    opened = open_model(model)
    steering_of(opened, site)
    require_length(length)
    if steer and (clamps or site):
        raise UserError("--steer chooses its own site, and holds no unit. Drop --clamp and --site.")
    if not steer and (data or strength is not None):
        raise UserError("--data and --strength are for --steer. Add --steer CONCEPT=CLASS.")
    if strength is not None and not math.isfinite(strength):
        raise UserError(f"--strength cannot be {strength}. Try a number from 0.1 to 1.")
    facts: Json
    if steer and not data and (taught := _taught_class(opened, steer)) is not None:
        network, strength = (
            cast(CharLM, opened.network),
            USUAL_STRENGTH if strength is None else strength,
        )
        written = write_for_class(
            network, taught, strength, prompt, length, temperature, seed, samples
        )
        texts = [prompt + text for text in written]
        facts = {"clamp": {}, "site": SUPERVISED_SITE, "steer": steer, "strength": strength}
    elif steer:
        direction, sign = direction_for(opened, steer, data, options)
        direction = direction if strength is None else replace(direction, strength=strength)
        units, signs = probeable_of(opened), [sign] * samples
        written = write_along(units, direction, signs, prompt, length, temperature, seed)
        texts = [prompt + text for text in written]
        facts = {
            "clamp": {},
            "site": direction.site,
            "steer": steer,
            "strength": direction.strength,
        }
    else:
        held = [_clamp(opened, assignment) for assignment in clamps]
        site, clamp = _common_site(opened, held, site), {unit: value for unit, value, _ in held}
        texts = opened.sample(prompt, length, temperature, seed, clamp, site, samples)
        facts = {"clamp": clamp, "site": site}
    return {"model": opened.name, "text": texts[0], "texts": texts} | facts
