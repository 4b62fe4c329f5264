"""Writing result rows as CSV, JSON lines or Parquet.

Rows go to a scratch file first, because columns and types are known only after the last one.
"""

import csv
import io
import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textnets.errors import UserError, encodable
from textnets.io.readers.parquet import Times
from textnets.io.storage import Location
from textnets.io.temporary import temporary_file

OutputRows = list[dict[str, Any]]
ColumnTypes = dict[str, pa.DataType | None]  # None where no one type fits
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?%?|[-+]")


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value and encodable(value)
    text = json.dumps(value, default=_plain, ensure_ascii=False)
    return encodable(
        text if isinstance(value, dict | list | tuple | np.ndarray | int | float) else str(value)
    )


def spreadsheet_safe(value: Any) -> str:
    """A leading apostrophe keeps a spreadsheet from running a text as a formula."""
    text = _as_text(value) or ""
    is_formula = text.startswith(_FORMULA_START) or text.lstrip().startswith(_FORMULA_START[:4])
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text.strip()) else text


def _write_csv(file: BinaryIO, columns: ColumnTypes, batches: Iterator[OutputRows]) -> None:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(map(spreadsheet_safe, row) for row in rows)
        file.write(text.getvalue().encode())

    write([columns])
    for rows in batches:
        write(map(row.get, columns) for row in rows)


def _write_json_lines(file: BinaryIO, _: ColumnTypes, batches: Iterator[OutputRows]) -> None:
    for rows in batches:
        lines = "".join(json.dumps(row, default=_plain, ensure_ascii=False) + "\n" for row in rows)
        # A lone surrogate becomes its JSON escape.
        file.write(lines.encode(errors="backslashreplace"))


def _for_arrow(rows: OutputRows, name: str) -> list[Any]:
    values = (row.get(name) for row in rows)
    return [value.scalar if isinstance(value, Times) else value for value in values]


def _write_parquet(file: BinaryIO, columns: ColumnTypes, batches: Iterator[OutputRows]) -> None:
    schema = pa.schema((encodable(name), type_ or pa.string()) for name, type_ in columns.items())
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in batches:
            values = [
                _for_arrow(rows, name) if type_ else [_as_text(row.get(name)) for row in rows]
                for name, type_ in columns.items()
            ]
            writer.write_table(pa.table(values, schema=schema))


_WRITERS: dict[str, Callable[[BinaryIO, ColumnTypes, Iterator[OutputRows]], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
    ".parquet": _write_parquet,
}


def writer_for(out: Location) -> Callable[[BinaryIO, ColumnTypes, Iterator[OutputRows]], None]:
    for suffix, writer in _WRITERS.items():
        if out.name.lower().endswith(suffix):
            return writer
    raise UserError(f"Cannot tell the format of {out}. End its name with {', '.join(_WRITERS)}.")


def _type_of(values: list[Any], given: pa.DataType | None) -> pa.DataType:
    """The input's own, if the values are still those."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        if given is not None:
            return pa.array(values, given).type
    return pa.array(values).type


def _widen(columns: ColumnTypes, rows: OutputRows, given: ColumnTypes) -> None:
    for name in dict.fromkeys(name for row in rows for name in row):
        if (known := columns.get(name, pa.null())) is None:
            continue
        try:
            types = known, _type_of(_for_arrow(rows, name), given.get(name))
            both = pa.unify_schemas(
                [pa.schema({"x": t}) for t in types], promote_options="permissive"
            )
            # Parquet cannot store an object that never has a field.
            columns[name] = None if "struct<>" in str(both.types[0]) else both.types[0]
        except (pa.ArrowException, OverflowError, UnicodeError):
            columns[name] = None


def write_rows(
    out: Location,
    batches: Iterable[OutputRows],
    last: Callable[[str], object],
    types: ColumnTypes | None = None,
) -> int:
    """Returns the number of rows. Columns for which `last` holds come after the others."""
    columns: ColumnTypes = {}
    sizes = []
    with temporary_file() as scratch:
        for rows in batches:
            _widen(columns, rows, types or {})
            pickle.dump(rows, scratch)
            sizes.append(len(rows))
        scratch.seek(0)
        ordered = {
            name: columns[name] for name in sorted(columns, key=lambda name: bool(last(name)))
        }
        with out.writing() as file:
            writer_for(out)(file, ordered, (pickle.load(scratch) for _ in sizes))
    return sum(sizes)
