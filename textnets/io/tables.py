"""The texts in what a Python program passes: a list, an array, a series or a table."""

from collections.abc import Sequence
from typing import Any

from textnets.errors import UserError, suggest
from textnets.io.readers.in_memory import columns_of
from textnets.io.readers.label_sets import is_missing
from textnets.io.readers.names import is_text_name, plain
from textnets.io.readers.options import ColumnNames
from textnets.io.readers.sample import Sample
from textnets.io.readers.text_columns import find_texts, with_their_body

SAMPLE_ROWS = 500
Texts = Any


def _sample(columns: dict[str, list[Any]]) -> Sample:
    names = list(columns)
    first = zip(*(values[:SAMPLE_ROWS] for values in columns.values()), strict=False)
    rows = [dict(zip(names, row, strict=True)) for row in first]
    # Missing values in pandas are not equal or unequal to anything.
    rows = [{k: v for k, v in row.items() if isinstance(v, str | int | float)} for row in rows]
    return Sample("The table", names, rows)


def text_column_of(columns: dict[str, list[Any]]) -> str:
    names = list(columns)
    if len(names) == 1:
        return names[0]
    sample = _sample(columns)
    try:
        texts, is_named = find_texts(sample, names)
    except UserError:
        texts, is_named = (), False
    # A lone row's longest cell may be an id, so lengths count only between texts of several words.
    if len(texts) == 1 and (
        is_named
        or is_text_name(texts[0])
        or any(len(text.split()) > 1 for text in sample.texts(texts[0]))
    ):
        return texts[0]
    raise UserError(
        f"The table has no column that is clearly the text. Its columns are {', '.join(names)}. "
        "Pass that column alone, or name it `text`."
    )


def _known_columns(columns: dict[str, list[Any]], known: Sequence[ColumnNames]) -> list[str]:
    by_name = {plain(name): name for name in columns}
    found = ([by_name[plain(n)] for n in own.text if plain(n) in by_name] for own in known)
    present = max(found, key=len, default=[])
    if not present or any(len(own.text) == len(present) for own in known):
        return present
    return list(with_their_body(_sample(columns), present))


def texts_of(
    data: Texts,
    text_column: str | None = None,
    known: Sequence[ColumnNames] = (),
    allow_missing: bool = False,
) -> list[str]:
    """`known` are the columns that a model was trained on, which come before any guess."""
    columns = columns_of(data)
    if not any(columns.values()):
        return []
    if text_column is not None and text_column not in columns:
        raise UserError(f"The table has no column {text_column}. {suggest(text_column, columns)}")
    names = [text_column] if text_column else _known_columns(columns, known)
    parts = [columns[name] for name in names or [text_column_of(columns)]]
    if allow_missing or len(parts) > 1:
        parts = [[x if isinstance(x, str) or not is_missing(x) else "" for x in p] for p in parts]
    for at, text in (pair for part in parts for pair in enumerate(part)):
        if not isinstance(text, str):
            raise UserError(f"Text {at} is {text!r}, not a string. Pass '' for a missing text.")
    return ["\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
