"""A table that is one JSON value: records wrapped in an object, or one of pandas' orientations."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from textnets.errors import UserError
from textnets.io.readers.decoding import open_text
from textnets.io.readers.json_records import as_record
from textnets.io.readers.names import is_body_name
from textnets.io.readers.options import MAX_WHOLE_BYTES
from textnets.io.readers.sources import Source

MOST_WRAPPERS, SAMPLE_RECORDS = 3, 100
Table = tuple[str, list[Any]]  # where it is, as a dotted path, and its records


def _size(value: Any) -> int:
    return len(str(value))


def _are_all(kind: type, values: Any) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _are_keyed_records(value: dict[str, dict[str, Any]]) -> bool:
    """Returns whether ids lead to records with a text. Each record may lack some fields."""
    with_text = sum(
        any(isinstance(cell, str) and is_body_name(key) for key, cell in part.items())
        for part in itertools.islice(value.values(), SAMPLE_RECORDS)
    )
    are_ids = sum(any(map(str.isdigit, key)) for key in value) > len(value) / 2
    if with_text:
        return are_ids or with_text > max(min(len(value), SAMPLE_RECORDS) / 2, 2)
    shared = set.intersection(*map(set, value.values()))
    is_ragged = any(len(part) > len(shared) for part in value.values())
    return are_ids and is_ragged and not all(map(str.isdigit, shared))


def _oriented(value: dict[str, Any]) -> list[Any] | None:
    parts = list(value.values())
    if isinstance(names := value.get("columns"), list) and _are_all(list, value.get("data")):
        return [dict(zip(map(str, names), row, strict=False)) for row in value["data"]]
    are_columns = _are_all(list, parts) and len(set(map(len, parts))) == 1
    are_tables = are_columns and (
        any(_are_all(dict, part) for part in parts) or all(_are_all(list, part) for part in parts)
    )
    if are_columns and not are_tables:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    if not _are_all(dict, parts):
        return None
    if _are_keyed_records(value):
        return parts
    if len({frozenset(part) for part in parts}) > 1:
        return None
    if any(_are_all(dict, x) for x in parts[0].values() if isinstance(x, list)):
        return None
    # Rows are keyed by number, or else there are more of them than columns.
    by_row, by_column = (all(map(str.isdigit, keys)) for keys in (value, parts[0]))
    if (by_row and not by_column) or (by_row == by_column and len(value) > len(parts[0])):
        return parts
    return [{name: column[row] for name, column in value.items()} for row in parts[0]]


def _tables(value: Any, path: tuple[str, ...] = ()) -> Iterator[Table]:
    if isinstance(value, list) and value and (not path or isinstance(value[0], dict | list)):
        yield ".".join(path), value
    elif isinstance(value, dict) and not isinstance(value.get("text"), str):
        if records := _oriented(value):
            yield ".".join(path), records
        elif len(path) < MOST_WRAPPERS:
            for key, inner in value.items():
                yield from _tables(inner, (*path, key))


def json_tables(source: Source, encoding: str) -> list[Table]:
    """The largest first. There are none if the file is one record, or several values."""
    with open_text(source, encoding) as file:
        text = file.read(MAX_WHOLE_BYTES)
    try:
        value = json.loads(text, strict=False)
        tables = sorted(_tables(value), key=_size, reverse=True)
    except (ValueError, RecursionError) as error:
        if len(text) == MAX_WHOLE_BYTES and "Extra data" not in str(error):
            raise UserError(
                f"{source} is one JSON value above the limit of {MAX_WHOLE_BYTES:,} bytes. "
                "Save one object per line."
            ) from None
        return []
    return tables if sum(map(_size, tables)) > _size(value) / 2 else []


def table_records(source: Source, encoding: str) -> Iterator[Any]:
    for value in json_tables(source, encoding)[0][1]:
        yield as_record(value, json.dumps(value, ensure_ascii=False), encoding)
