"""JSON as records: lines, Python-literal lines, arrays of any length, and tables in one value."""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any

from textnets.errors import UserError
from textnets.io.readers.annotations import Fields
from textnets.io.readers.decoding import UNDECODED, open_text
from textnets.io.readers.names import is_body_name
from textnets.io.readers.options import (
    MAX_LITERAL_CHARS,
    MAX_NESTING,
    MAX_RECORD_CHARS,
    MAX_WHOLE_BYTES,
    too_large,
)
from textnets.io.readers.sources import Source

TOO_DEEP = f"nested more than {MAX_NESTING} deep"
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(strict=False)
MOST_WRAPPERS, SAMPLE_RECORDS = 3, 100
Table = tuple[str, list[Any]]  # where it is, as a dotted path, and its records


class Malformed(str):
    """In place of a record that cannot be read: the reason."""

    raw = ""  # the record as written, for an output that must lose nothing

    def of(self, raw: str) -> "Malformed":
        self.raw = raw
        return self


def undecodable(text: str, encoding: str | None) -> Malformed | None:
    return Malformed(f"invalid {encoding}").of(text) if UNDECODED in text else None


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list | tuple)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    return bool(level)


def as_record(value: Any, text: str, encoding: str | None = None) -> Fields | Malformed:
    """`text` is the value as it was written."""
    if damage := undecodable(text, encoding):
        return damage
    if isinstance(value, list) and len(value) > 1:  # a row, or spaCy's text and annotations
        if isinstance(value[0], dict) and isinstance(value[1], dict) and value[0].keys() & value[1]:
            return Malformed("a list of records in place of one").of(text)
        cells = (x.items() if isinstance(x, dict) else [(str(at), x)] for at, x in enumerate(value))
        value = dict(itertools.chain.from_iterable(cells))
    if not isinstance(value, dict):
        return Malformed("not a JSON object").of(text)
    if text.count("[") + text.count("{") > MAX_NESTING and _too_deep(value):
        return Malformed(TOO_DEEP).of(text)
    return value


def _literal(line: str) -> Any:
    if len(line) > MAX_LITERAL_CHARS or not line.startswith("{'"):
        raise ValueError("not a Python literal")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about escapes that mean nothing
        return {str(key): value for key, value in ast.literal_eval(line).items()}


def parse_line(line: str) -> Fields | Malformed:
    try:
        try:
            return as_record(_DECODER.decode(line.rstrip(", \n")), line)
        except ValueError:
            return as_record(_literal(line.strip()), line)
    except (RecursionError, MemoryError):
        return Malformed(TOO_DEEP)
    except (ValueError, SyntaxError, TypeError, AttributeError):
        return Malformed("invalid JSON")


def stream_values(
    source: Source, file: IO[str], encoding: str | None
) -> Iterator[tuple[int, Fields | Malformed]]:
    """The objects of an array, or objects that follow one another, however they are indented."""
    # Not ijson: it refuses a whole file for one NaN, raw tab, trailing comma or undecodable byte.
    buffer, at, line, open_arrays = "", 0, 1, 0
    while True:
        gap = _BETWEEN_RECORDS.match(buffer, at)
        assert gap
        line, at = line + gap[0].count("\n"), gap.end()
        open_arrays += gap[0].count("[") - gap[0].count("]")
        try:
            if open_arrays > MAX_NESTING:
                raise RecursionError
            value, end = _DECODER.raw_decode(buffer, at)
        except RecursionError:
            raise UserError(f"{source}, line {line}: JSON is {TOO_DEEP}. Flatten it.") from None
        except ValueError as error:
            buffer, at = buffer[at:], 0
            if len(buffer) > MAX_RECORD_CHARS and "Unterminated string" in str(error):
                raise too_large(f"{source}, line {line}") from None
            if len(buffer) <= MAX_RECORD_CHARS and (more := file.read(max(2**20, len(buffer)))):
                buffer += more
                continue
            if not buffer and not open_arrays:
                return
            raise UserError(
                f"{source}, line {line}: the JSON is invalid or cut off here. Mend it, or save one "
                "object per line, so that a bad record can be skipped."
            ) from None
        text = buffer[at:end]
        yield line, as_record(value, text, encoding)
        line, at = line + buffer.count("\n", at, end), end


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
