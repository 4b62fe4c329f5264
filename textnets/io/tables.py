"""The texts in what a Python program passes: a list, an array, a series or a table."""

from typing import Any

from textnets.errors import UserError, suggest
from textnets.io.readers.columns import find_text_column
from textnets.io.readers.in_memory import columns_of
from textnets.io.readers.names import is_text_name

SAMPLE_ROWS = 500
Texts = Any


def _text_column(columns: dict[str, list[Any]]) -> str:
    names = list(columns)
    if len(names) == 1:
        return names[0]
    first = zip(*(values[:SAMPLE_ROWS] for values in columns.values()), strict=False)
    rows = [dict(zip(names, row, strict=True)) for row in first]
    # Missing values in pandas are not equal or unequal to anything.
    rows = [{k: v for k, v in row.items() if isinstance(v, str | int | float)} for row in rows]
    try:
        found = find_text_column("The table", names, rows)
    except UserError:
        found = None
    # A lone row's longest cell may be an id, so lengths count only between texts of several words.
    if found and (is_text_name(found) or any(len(str(r.get(found)).split()) > 1 for r in rows)):
        return found
    raise UserError(
        f"The table has no column that is clearly the text. Its columns are {', '.join(names)}. "
        "Pass that column alone, or name it `text`."
    )


def texts_of(data: Texts, text_column: str | None = None) -> list[str]:
    columns = columns_of(data)
    if not any(columns.values()):
        return []
    if text_column is not None and text_column not in columns:
        raise UserError(f"The table has no column {text_column}. {suggest(text_column, columns)}")
    texts = columns[text_column or _text_column(columns)]
    for at, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"Text {at} is {text!r}, not a string. Pass '' for a missing text.")
    return texts
