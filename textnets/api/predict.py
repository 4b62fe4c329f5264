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
from textnets.corpus.inputs import listed_inputs, plan_reading, size_up_to
from textnets.errors import UserError
from textnets.io.progress import progress_count
from textnets.io.readers.examples import Reading, Tally
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.records import Raw, fields_of
from textnets.io.storage import Location, PathLike, claim_file
from textnets.io.tables import Texts, texts_of
from textnets.io.writers import Rows, write_rows, writer_for
from textnets.models.unit_classifier import Pooling
from textnets.registry.opening import open_model

Compute = Callable[[Model, list[str]], Rows]
_ADDED = re.compile(r"(prediction|score)(_\d+)?|embedding|past_context|error")
PAST_CONTEXT = "past_context"  # and so read in windows
Chunk = tuple[None, Reading, list[Raw]]


def _predictions(options: dict[str, Any], model: Model, texts: list[str]) -> Rows:
    return model.predict(texts, **options)


def _embeddings(site: str, model: Model, texts: list[str]) -> Rows:
    rows: Rows = [{"embedding": units} for units in model.embed(texts, site=site)]
    if needs_transformers(model) and not model.labels:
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


def _readings(inputs: Any, options: ReadOptions) -> list[Reading]:
    if inputs is None or (isinstance(inputs, list | tuple) and not inputs):
        return []
    return plan_reading(listed_inputs(inputs), options, text_only=True)


def _gathered(target: Location | None, batches: Iterable[Rows], key: str) -> dict[str, Any]:
    if target:
        return _write(target, batches)
    rows = list(itertools.chain.from_iterable(batches))
    return {"rows": len(rows), key: rows}


def predict(
    model: PathLike | Model,
    inputs: Any = None,
    texts: Texts = (),
    out: PathLike | None = None,
    top_k: int = 1,
    overwrite: bool = False,
    *,
    min_score: float = 0,
    explain: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    """Labels each row of `inputs`, which are files or a table, and each of `texts`.

    The rows keep their columns, and go to the file `out` or else to `predictions`.
    """
    options, target = ReadOptions(**read_options), _claim(out, overwrite) if out else None
    readings, texts = _readings(inputs, options), texts_of(texts)
    if not readings and not texts:
        raise UserError('There is nothing to predict. Give a file, or --text "one text".')
    opened = open_model(model)
    classifier_of(opened.model)
    compute = partial(_predictions, {"top_k": top_k, "min_score": min_score, "explain": explain})
    typed = [{"text": t} | row for t, row in zip(texts, compute(opened.model, texts), strict=True)]
    with closing(_annotated(opened.model, compute, readings, options.max_malformed)) as read:
        rows = _gathered(target, itertools.chain(read, [typed]), "predictions")
    return {"model": opened.name} | rows


def embed(
    model: PathLike | Model,
    inputs: Any = None,
    out: PathLike | None = None,
    pooling: Pooling = "mean_hidden",
    overwrite: bool = False,
    site: str | None = None,
    *,
    texts: Texts = (),
    **read_options: Any,
) -> dict[str, Any]:
    """Adds an `embedding` to each row of `inputs`, which are files or a table, and to `texts`.

    The rows go to the file `out`, or else to `embeddings`.
    """
    options, target = ReadOptions(**read_options), _claim(out, overwrite) if out else None
    typed = {"text": texts_of(texts)}
    readings = _readings(inputs, options) + _readings(
        typed if typed["text"] else None, ReadOptions()
    )
    if not readings:
        raise UserError("There is nothing to embed. Give a file, a table or texts.")
    opened = open_model(model)
    site, too_long = document_site(probeable_of(opened.model), pooling, site), 0
    is_pretrained = needs_transformers(opened.model) and not opened.model.labels

    def counting(rows: Rows) -> Rows:
        nonlocal too_long
        too_long += sum(row.get(PAST_CONTEXT) is True for row in rows)
        return rows

    with closing(
        _annotated(opened.model, partial(_embeddings, site), readings, options.max_malformed)
    ) as read:
        written = _gathered(target, map(counting, read), "embeddings")
    counted = {"texts_past_context": too_long} if is_pretrained else {}
    return {"model": opened.name, "site": site} | written | counted
