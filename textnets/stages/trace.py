"""A unit's value along the user's texts, as a result and as a page."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from textnets.bundle import Model, as_trained, probeable_of
from textnets.corpus.inputs import corpus_among, input_files, listed_inputs, plan_reading
from textnets.errors import UserError
from textnets.io.outputs import Outputs
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.tally import Tally
from textnets.io.storage import Location, PathLike
from textnets.models.tracing import traced_unit
from textnets.pages.render import render_page
from textnets.records import Json

logger = logging.getLogger(__name__)

PAGE = Path(__file__).with_name("trace.html")


def texts_in(inputs: Any, options: ReadOptions, model: Model) -> Iterator[str]:
    """A corpus gives its test texts, which the model has not learned from."""
    if corpus := corpus_among(listed := listed_inputs(inputs)):
        return (row.text for row in corpus.records("test"))
    readings = plan_reading(listed, as_trained(options, model), text_only=True)
    return (row.text for reading in readings for row in Tally().examples(reading))


def trace(
    model: Model,
    texts: Sequence[str],
    concept: str | None = None,
    unit: int | None = None,
    site: str | None = None,
) -> Json:
    units = probeable_of(model)
    traced = traced_unit(units, model.provenance, concept, unit, site)
    if traced.verdict not in (None, "single unit", "supervised"):
        logger.warning(
            "The verdict on %s was %r, so one unit shows little.", traced.concept, traced.verdict
        )
    traces = [traced.spans(units, text) for text in texts]
    sizes = [abs(span["value"]) for spans in traces for span in spans]
    # The scale is the value that gets the full colour.
    scale = float(np.percentile(sizes, 95) or max(sizes) or 1) if sizes else 1.0
    return {"model": model.name, **asdict(traced), "scale": scale, "traces": traces}


def claim_page(out: PathLike, overwrite: bool, inputs: Any) -> tuple[Outputs, str]:
    page = Location.of(out)
    if not page.name.lower().endswith((".html", ".htm")):
        raise UserError(f"--out is the page to write. Name it like {page.name}.html.")
    files = input_files(listed_inputs(inputs)) if inputs is not None else ()
    return Outputs.claim(page.parent, [page.name], overwrite, files), page.name


def trace_command(
    model: Model,
    inputs: Any,
    texts: Sequence[str],
    which: tuple[str | None, int | None, str | None],
    most: int,
    out: PathLike | None,
    overwrite: bool,
    options: ReadOptions,
) -> Json:
    """`which` is a concept, a unit and a site."""
    if not texts and inputs is None:
        raise UserError("There is nothing to trace. Give --text, or a file.")
    claimed = claim_page(out, overwrite, inputs) if out else None
    read = (
        [] if inputs is None else list(itertools.islice(texts_in(inputs, options, model), most + 1))
    )
    if len(read) > most:
        logger.warning("Tracing only the first %d texts. Raise --max-documents for more.", most)
    result = trace(model, [*texts, *read[:most]], *which)
    if claimed:
        claimed[0].write({claimed[1]: render_page(PAGE, trace=result)})
        result["page"] = str(Location.of(str(out)))
    return result
