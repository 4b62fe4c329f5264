"""Tables in memory, as columns of Python values.

pandas, Polars and Arrow are recognised by their methods, so that none of them is needed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from textnets.errors import UserError


def _values(column: Any) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            column = getattr(column, method)()
            break
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        return [column]
    return list(column)


def is_table(data: Any) -> bool:
    is_records = isinstance(data, list) and bool(data) and isinstance(data[0], Mapping)
    return is_records or isinstance(data, Mapping) or hasattr(data, "columns")


def columns_of(data: Any) -> dict[str, list[Any]]:
    """A table's columns by name. Anything else is one column, or rows whose columns are 0, 1, …"""
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        names = list(getattr(data, "column_names", getattr(data, "columns", data)))
        if len(set(map(str, names))) < len(names):
            raise UserError(f"The table's columns are {names}. Give each a name of its own.")
        return {str(name): _values(data[name]) for name in names}
    rows = _values(data)
    if rows and all(isinstance(row, list | tuple) for row in rows):
        rows = [dict(enumerate(row)) for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return {str(key): [row.get(key) for row in rows] for key in keys}
    return {"text": rows}
