"""JSON lines, Amazon's Python-literal lines, and JSON arrays of any length."""

import ast
import itertools
import json
import re
import warnings
from collections.abc import Iterator
from typing import IO, Any

from textnets.errors import UserError
from textnets.io.readers.annotations import Fields
from textnets.io.readers.decoding import UNDECODED
from textnets.io.readers.options import (
    MAX_LITERAL_CHARS,
    MAX_NESTING,
    MAX_RECORD_CHARS,
    too_large,
)
from textnets.io.readers.sources import Source

TOO_DEEP = f"nested more than {MAX_NESTING} deep"
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(strict=False)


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
