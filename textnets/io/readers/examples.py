"""Files to examples. Every record that is read is either kept, or skipped for a stated reason."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from textnets.errors import encodable
from textnets.io.dates import AmbiguousDateError, ambiguous_date, read_date
from textnets.io.readers.annotations import Fields
from textnets.io.readers.columns import Roles
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.label_sets import (
    flag_of,
    flag_vector,
    is_missing,
    one_label_or_list,
    split_labels,
)
from textnets.io.readers.options import MAX_RECORD_CHARS, too_large
from textnets.io.readers.parquet import Times
from textnets.io.readers.records import Layout, Raw, fields_of, raw_records
from textnets.io.readers.sample import value_at
from textnets.io.rows import Row
from textnets.records import Json

CHUNK_CHARS = 2**22
BLANK, SEVERAL = "blank text", "several labels"


@dataclass(frozen=True)
class Reading:
    """How one source is read."""

    layout: Layout
    roles: Roles

    @property
    def name(self) -> str:
        return str(self.layout.source)

    @property
    def text_is_guessed(self) -> bool:
        """From among several columns."""
        is_lines = self.layout.format in ("text", "documents") or len(self.layout.names) == 1
        return not (self.roles.is_text_sure or is_lines)

    def describe(self) -> Json:
        layout, roles, dialect = self.layout, self.roles, self.layout.dialect
        of_sets = {"label_columns": list(roles.flags), "label_separator": roles.separator}
        asked_for = {
            "group_column": roles.group,
            "date_column": roles.date,
            "date_order": roles.date_order,
            "kept_columns": list(roles.kept),
            "rating_scale": roles.rating_rule.given and str(roles.rating_rule.given),
        }
        return {
            "file": self.name,
            "format": layout.format,
            **(
                {"sheet" if layout.format == "xlsx" else "records": layout.part}
                if layout.part
                else {}
            ),
            "encoding": ", ".join(layout.encodings) or None,
            "delimiter": dialect.delimiter if dialect and len(layout.names) > 1 else None,
            "header": layout.has_header,
            "text_column": roles.texts[0] if len(roles.texts) == 1 else list(roles.texts),
            "label_column": roles.label,
            "label_from_filename": roles.fixed_label,
            "rating_column": roles.rating,
            **{key: value for key, value in asked_for.items() if value},
        } | (of_sets if roles.multi_label else {})

    def chunks(self, most_chars: int = CHUNK_CHARS) -> Iterator[list[Raw]]:
        """Raw records, a few megabytes at a time."""
        chunk: list[Raw] = []
        size = 0
        for raw in raw_records(self.layout):
            chunk.append(raw)
            size += record_size(raw)
            if size >= most_chars:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def text_of(self, fields: Fields) -> str | Malformed:
        parts = []
        for name in self.roles.texts:
            if name not in fields and name in self.layout.names:
                return Malformed("too few fields")
            if isinstance(part := value_at(fields, name), dict | list | tuple | bytes):
                return Malformed("text is not a string")
            parts.append(_as_typed(part))
        text = "\n".join(filter(None, parts)).replace("\xa0", " ")  # as pasting from a page leaves
        if len(text) > MAX_RECORD_CHARS:
            raise too_large(self.name)
        return text.replace("\r\n", "\n") if "\r" in text else text

    def _label_set(self, fields: Fields) -> list[str] | str | None:
        """Returns the labels, None if nobody gave any, or the reason to skip the record.

        An empty cell is a text with none of the labels.
        """
        roles = self.roles
        if roles.flags:
            cells = {name: value_at(fields, name) for name in roles.flags}
            flags = {name: flag_of(cell) for name, cell in cells.items() if not is_missing(cell)}
            is_whole = roles.blank_flag_is_zero or len(flags) == len(cells)
            return _flagged(flags) if is_whole else None
        if not roles.label:
            return [roles.fixed_label] if roles.fixed_label else None
        if (cell := value_at(fields, roles.label)) is None:
            return None
        if roles.vector_width:
            if len(vector := flag_vector(cell)) == roles.vector_width:
                return _flagged({str(at): flag for at, flag in enumerate(vector)})
            return None if cell in ("", []) else "a vector of labels has another length"
        labels = split_labels(cell, roles.separator)
        if any(isinstance(label, dict | list | tuple) for label in labels):
            return "a label is not a single value"
        return sorted(set(map(_as_typed, labels)) - {""})

    def _date(self, fields: Fields) -> datetime | None:
        cell = value_at(fields, self.roles.date)
        try:
            return read_date(cell, self.roles.date_order)
        except AmbiguousDateError:
            raise ambiguous_date(self.name, cell) from None

    def example(self, content: Any) -> Row | str:
        """The example, or the reason to skip this record."""
        fields: Fields | str = fields_of(self.layout, content)
        if self.roles.tool and isinstance(fields, dict):
            fields = self.roles.tool.plain(fields)
        if isinstance(fields, str):
            return fields
        text, roles = self.text_of(fields), self.roles
        if isinstance(text, Malformed) or not text:
            return text or BLANK
        needed = {roles.label, roles.rating, roles.group, roles.date, *roles.flags}
        if len(fields) < len(self.layout.names) and needed - {None, *fields}:
            return "too few fields"
        label = roles.fixed_label
        if roles.label and not roles.multi_label:
            if isinstance(
                cell := one_label_or_list(value_at(fields, roles.label)), dict | list | tuple
            ):
                is_flat = not isinstance(cell, dict) and all(isinstance(x, str | int) for x in cell)
                return SEVERAL if is_flat else "label is not a single value"
            label = _as_typed(cell) or None
        labels = self._label_set(fields) if roles.multi_label else None
        if isinstance(labels, str):
            return labels
        return Row(
            text,
            label=None if roles.multi_label else label,
            rating=roles.rating_rule.read(value_at(fields, roles.rating)) if roles.rating else None,
            text_labels=labels,
            group=_group_key(value_at(fields, roles.group)) if roles.group else None,
            date=self._date(fields) if roles.date else None,
            kept={name: _as_typed(value_at(fields, name)) for name in roles.kept} or None,
        )


def _group_key(value: Any) -> str | None:
    """Returns one key for groups that differ only in spacing, or as 7 and 7.0."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(_as_typed(value).split())) or None


def _flagged(flags: dict[str, bool | None]) -> list[str] | str:
    if None in flags.values():
        return "a label is neither 0 nor 1"
    return sorted(name for name, flag in flags.items() if flag)


def record_size(raw: Raw) -> int:
    """Roughly, in characters."""
    content = raw[1]
    if isinstance(content, dict):
        return 100 + sum(len(str(x)) for x in content.values() if not isinstance(x, Times))
    return 100 + (len(content) if isinstance(content, str) else sum(map(len, content)))


def _as_typed(value: Any) -> str:
    if isinstance(value, str):
        return encodable(value).strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | dict | list):
        return encodable(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)
