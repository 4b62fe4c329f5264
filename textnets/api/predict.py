"""Predictions and embeddings for each row of the user's files."""

import itertools
import re
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from textnets.bundle import Model, classifier_of, document_site, needs_transformers, probeable_of
from textnets.cluster.inference import Inference
from textnets.cluster.routing import SMALL_INPUT_BYTES
from textnets.corpus.framing import clean
from textnets.corpus.inputs import plan_reading, size_up_to
from textnets.errors import UserError
from textnets.io.progress import progress_count
from textnets.io.readers.examples import Reading, Tally
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.records import Raw, fields_of
from textnets.io.storage import Location, PathLike, claim_file
from textnets.io.writers import Rows, write_rows, writer_for
from textnets.models.unit_classifier import Pooling
from textnets.registry.opening import open_model

Compute = Callable[[Model, list[str]], Rows]
_ADDED = re.compile(r"(prediction|score)(_\d+)?|embedding|past_context|error")
PAST_CONTEXT = "past_context"  # and so read in windows
Chunk = tuple[None, Reading, list[Raw]]


def _predictions(top_k: int, model: Model, texts: list[str]) -> Rows:
    return model.predict(texts, top_k)


def _embeddings(site: str, model: Model, texts: list[str]) -> Rows:
    rows: Rows = [{"embedding": units} for units in model.embed(texts, site=site)]
    if needs_transformers(model):
        too_long = probeable_of(model).texts_past_context
        for row, text in zip(rows, texts, strict=True):
            row[PAST_CONTEXT] = too_long([clean(text)]) > 0
    return rows


def _annotate(
    compute: Compute, model: Model, chunk: Chunk
) -> tuple[Rows, str, list[tuple[int, str]]]:
    """A row that cannot be read keeps its place, with the reason as its `error`."""
    _, reading, records = chunk
    rows, texts, unreadable = [], {}, []
    for at, (line, content) in enumerate(records):
        fields = fields_of(reading.layout, content)
        text = fields if isinstance(fields, Malformed) else reading.text_of(fields)
        rows.append({} if isinstance(fields, Malformed) else fields)
        if isinstance(text, Malformed):
            unreadable.append((line, str(text)))
            rows[-1] = rows[-1] | {"error": f"line {line}: {text}"}
        else:
            texts[at] = text
    for at, added in zip(texts, compute(model, list(texts.values())), strict=True):
        rows[at] = {f"input_{k}" if k in added else k: v for k, v in rows[at].items()} | added
    return rows, reading.name, unreadable


def _annotator(compute: Compute, model: Model) -> Callable[[Chunk], Any]:
    return partial(_annotate, compute, model)


def _annotated(
    model: Model, compute: Compute, readings: Sequence[Reading], max_malformed: float
) -> Generator[Rows, None, None]:
    if not readings:
        return
    small, tally = size_up_to(readings, SMALL_INPUT_BYTES) <= SMALL_INPUT_BYTES, Tally()
    parts = Inference(model, partial(_annotator, compute), small).over_chunks(readings)
    with progress_count("Reading") as update:
        for rows, file, unreadable in parts:
            tally.keep(file, None, len(rows) - len(unreadable))
            for line, reason in unreadable:
                tally.skip(file, line, reason)
            update(tally.read.total())
            yield rows
    tally.check(max_malformed, need_rows=False)


def _claim(out: PathLike, overwrite: bool) -> Location:
    location = Location.of(out)
    writer_for(location)
    claim_file(location, overwrite)
    return location


def _write(out: Location, batches: Iterable[Rows]) -> dict[str, Any]:
    return {
        "rows": write_rows(out, batches, lambda name: bool(_ADDED.fullmatch(name))),
        "out": str(out),
    }


def predict(
    model: PathLike,
    inputs: Sequence[PathLike] = (),
    texts: Sequence[str] = (),
    out: PathLike | None = None,
    top_k: int = 1,
    overwrite: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    if not inputs and not texts:
        raise UserError('There is nothing to predict. Give a file, or --text "one text".')
    options, target = ReadOptions(**read_options), _claim(out, overwrite) if out else None
    readings = plan_reading(inputs, options, text_only=True)
    opened = open_model(model)
    classifier_of(opened.model)
    typed = [
        {"text": t} | row for t, row in zip(texts, opened.model.predict(texts, top_k), strict=True)
    ]
    with closing(
        _annotated(opened.model, partial(_predictions, top_k), readings, options.max_malformed)
    ) as read:
        batches = itertools.chain(read, [typed])
        if target:
            return {"model": opened.name} | _write(target, batches)
        rows = list(itertools.chain.from_iterable(batches))
    return {"model": opened.name, "rows": len(rows), "predictions": rows}


def embed(
    model: PathLike,
    inputs: Sequence[PathLike],
    out: PathLike,
    pooling: Pooling = "mean_hidden",
    overwrite: bool = False,
    site: str | None = None,
    **read_options: Any,
) -> dict[str, Any]:
    options, target = ReadOptions(**read_options), _claim(out, overwrite)
    readings = plan_reading(inputs, options, text_only=True)
    opened = open_model(model)
    site, too_long = document_site(probeable_of(opened.model), pooling, site), 0

    def counting(rows: Rows) -> Rows:
        nonlocal too_long
        too_long += sum(row.get(PAST_CONTEXT) is True for row in rows)
        return rows

    with closing(
        _annotated(opened.model, partial(_embeddings, site), readings, options.max_malformed)
    ) as read:
        written = _write(target, map(counting, read))
    counted = {"texts_past_context": too_long} if needs_transformers(opened.model) else {}
    return {"model": opened.name, "site": site} | written | counted
