"""Predictions and embeddings for each row of the user's files."""

import itertools
import logging
import re
from collections.abc import Callable, Container, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from textnets.bundle import (
    Model,
    as_trained,
    embedded_site,
    predictor_of,
    probeable_of,
    task_of,
)
from textnets.cluster.inference import Inference
from textnets.cluster.routing import ANSWERING
from textnets.corpus.framing import clean
from textnets.corpus.inputs import input_files, listed_inputs, plan_reading, size_up_to
from textnets.errors import UserError
from textnets.io.outputs import OutputTable
from textnets.io.progress import progress_count
from textnets.io.readers.examples import BLANK, Reading
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.parquet import Times, parquet_schema
from textnets.io.readers.records import Raw, fields_of, remains_of
from textnets.io.readers.tally import Tally
from textnets.io.storage import Location, PathLike
from textnets.io.tables import Texts
from textnets.io.writers import ColumnTypes, OutputRows
from textnets.models.answers import require_answerable
from textnets.records import Json
from textnets.registry.opening import open_model

logger = logging.getLogger(__name__)

Compute = Callable[[Model, list[str]], OutputRows]
_ADDED = re.compile(r"(prediction|score)(_\d+)?|clauses|embedding|past_context|(textnets_)*error")
ERROR = "error"
PAST_CONTEXT = "past_context"  # and so cut, or read in windows
OWN_VECTOR = "sentence vector"
Chunk = tuple[None, Reading, list[Raw]]


def _predictions(options: Json, model: Model, texts: list[str]) -> OutputRows:
    return task_of(model).answers(model, texts, **options)


def _embeddings(site: str | None, model: Model, texts: list[str]) -> OutputRows:
    rows: OutputRows = [{"embedding": units} for units in model.embed(texts, site=site)]
    if (units := probeable_of(model)).has_context_limit:
        own = None if site else units.own_vectors
        for row, text in zip(rows, texts, strict=True):
            is_past = own.is_cut(text) if own else units.texts_past_context([clean(text)])
            row[PAST_CONTEXT] = bool(is_past)
    return rows


def _free_name(name: str, prefix: str, taken: Container[str]) -> str:
    return _free_name(prefix + name, prefix, taken) if name in taken else name


def _annotate(
    compute: Compute, model: Model, chunk: Chunk
) -> tuple[OutputRows, str, list[tuple[int, str]]]:
    """A row that cannot be read keeps its place and its cells, with the reason as its `error`."""
    _, reading, records = chunk
    rows, texts, added = [], {}, {}
    for at, (_, content) in enumerate(records):
        fields = fields_of(reading.layout, content)
        text = fields if isinstance(fields, Malformed) else reading.text_of(fields)
        rows.append(
            remains_of(reading.layout, content) if isinstance(fields, Malformed) else fields
        )
        if isinstance(text, Malformed):
            added[at] = {ERROR: str(text)}
        else:
            texts[at] = text
    *computed, example = compute(model, [*texts.values(), "any text"])
    added |= dict(zip(texts, computed, strict=True))
    given = {*reading.layout.names, *(name for row in rows for name in row)}
    renamed = {name: _free_name(name, "input_", {*given, name}) for name in given & {*example}}
    flagged = []
    for at, (line, _) in enumerate(records):
        if reason := added[at].pop(ERROR, None):
            flagged.append((line, reason))
            added[at][_free_name(ERROR, "textnets_", given)] = f"line {line}: {reason}"
        rows[at] = {renamed.get(name, name): x for name, x in rows[at].items()} | added[at]
    return rows, reading.name, flagged


def _annotator(compute: Compute, model: Model) -> Callable[[Chunk], Any]:
    return partial(_annotate, compute, model)


def _annotated(
    model: Model, compute: Compute, readings: Sequence[Reading], max_malformed: float
) -> Generator[OutputRows, None, None]:
    if not readings:
        return
    size, tally = size_up_to(readings, ANSWERING.small_bytes), Tally()
    parts = Inference(model, partial(_annotator, compute), size).over_chunks(readings)
    with progress_count("Reading") as update:
        for rows, file, flagged in parts:
            tally.keep(file, None, count=len(rows) - len(flagged))
            for line, reason in flagged:
                tally.skip(file, line, reason)
            update(tally.read.total())
            yield rows
    tally.check_malformed(max_malformed)
    if blank := tally.skipped[BLANK]:
        logger.warning("%d row(s) have a blank text, and get an error in place of a label.", blank)


def _claim(out: PathLike, overwrite: bool, readings: Sequence[Reading]) -> OutputTable:
    sources = (reading.layout.source for reading in readings)
    return OutputTable.claim(Location.of(out), overwrite, input_files(sources))


def _input_types(readings: Sequence[Reading]) -> ColumnTypes:
    """Of the columns as they come out, if all inputs are Parquet files of one schema."""
    sources = [reading.layout.source for reading in readings if reading.layout.format == "parquet"]
    schemas = list(map(parquet_schema, sources))
    if not schemas or len(schemas) < len(readings) or any(s != schemas[0] for s in schemas):
        return {}
    return {
        _free_name(f.name, "input_", schemas[0].names)
        if _ADDED.fullmatch(f.name)
        else f.name: f.type
        for f in schemas[0]
    }


def _readings(inputs: Any, options: ReadOptions) -> list[Reading]:
    if inputs is None or (isinstance(inputs, list | tuple) and not inputs):
        return []
    return plan_reading(listed_inputs(inputs), options, text_only=True)


def _gather(
    key: str, target: OutputTable | None, batches: Iterable[OutputRows], readings: Sequence[Reading]
) -> Json:
    """Writes the rows to `target`, or else returns them under `key` with the user's own values."""
    if target:
        count = target.write(batches, _ADDED.fullmatch, _input_types(readings))
        return {"rows": count, "out": str(target.file)}
    rows = [
        {name: x.for_python() if isinstance(x, Times) else x for name, x in row.items()}
        for row in itertools.chain.from_iterable(batches)
    ]
    return {"rows": len(rows), key: rows}


def predict(
    model: PathLike | Model,
    inputs: Any,
    texts: Texts,
    out: PathLike | None,
    overwrite: bool,
    options: ReadOptions,
    answering: Json,
) -> Json:
    require_answerable(answering["top_k"], answering["min_score"])
    opened = open_model(model)
    texts = opened.texts(texts)
    predictor_of(opened)
    readings = _readings(inputs, as_trained(options, opened))
    target = _claim(out, overwrite, readings) if out else None
    if not readings and not texts:
        raise UserError('There is nothing to predict. Give a file, or --text "one text".')
    compute = partial(_predictions, answering)
    typed = [{"text": t} | row for t, row in zip(texts, compute(opened, texts), strict=True)]
    with closing(_annotated(opened, compute, readings, options.max_malformed)) as read:
        rows = _gather("predictions", target, itertools.chain(read, [typed]), readings)
    return {"model": opened.name} | rows


def embed(
    model: PathLike | Model,
    inputs: Any,
    texts: Texts,
    out: PathLike | None,
    overwrite: bool,
    options: ReadOptions,
    site: str | None,
) -> Json:
    opened = open_model(model)
    units, texts = probeable_of(opened), opened.texts(texts)
    pooling = None
    if site or not units.own_vectors:
        site = embedded_site(units, site)
        pooling = units.sites[site].description if units.sites[site].pools else None
    readings, too_long = _readings(inputs, as_trained(options, opened)), 0
    if texts:
        readings += _readings({"text": texts}, ReadOptions())
    target = _claim(out, overwrite, readings) if out else None
    if not readings:
        raise UserError("There is nothing to embed. Give a file, a table or texts.")

    def counting(rows: OutputRows) -> OutputRows:
        nonlocal too_long
        too_long += sum(row.get(PAST_CONTEXT) is True for row in rows)
        return rows

    compute = partial(_embeddings, site)
    with closing(_annotated(opened, compute, readings, options.max_malformed)) as read:
        rows = _gather("embeddings", target, map(counting, read), readings)
    result = {"model": opened.name, "site": site or OWN_VECTOR} | rows
    result |= {"texts_past_context": too_long} if units.has_context_limit else {}
    return result | ({"pooling": pooling} if pooling else {})
