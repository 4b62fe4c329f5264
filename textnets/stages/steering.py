"""The direction for `generate --steer`: from a probe's finding, or else from labelled texts."""

import logging
from collections.abc import Sequence

import numpy as np

from textnets.bundle import (
    Model,
    as_trained,
    probeable_of,
)
from textnets.errors import UserError, listing
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import PathLike
from textnets.models.provenance import Direction
from textnets.probing.activations import texts_for
from textnets.probing.concepts import concept_named, sampler_for, targets_of
from textnets.probing.directions import find_direction, steerable_sites
from textnets.probing.rows import ProbeRows
from textnets.stages.probe import sample_documents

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
    return stored[wanted]
