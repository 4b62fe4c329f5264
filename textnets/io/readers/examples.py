"""Files to examples. Every record that is read is either kept, or skipped for a stated reason."""

import itertools
import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from textnets.errors import UserError
from textnets.io.readers.columns import NO_RATING, Roles, find_roles, parse_rating
from textnets.io.readers.decoding import announce
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.label_sets import flag_of, split_labels
from textnets.io.readers.layout import SAMPLE_ROWS, find_layout
from textnets.io.readers.options import FEW_MALFORMED, MAX_RECORD_CHARS, ReadOptions, too_large
from textnets.io.readers.records import Fields, Layout, Raw, fields_of, raw_records
from textnets.io.readers.sources import Source
from textnets.io.unicode import encodable

logger = logging.getLogger(__name__)

BLANK, UNLABELLED = "blank text", "missing label"  # whole rows; every other reason is malformed
CHUNK_CHARS, SAMPLE_CHARS = 2**22, 2**19


class Example(NamedTuple):
    text: str
    label: str | None
    rating: float | None


class LabelSetExample(NamedTuple):
    text: str
    label: None
    rating: float | None
    text_labels: list[str]


@dataclass(frozen=True)
class Reading:
    """How one source is read."""

    layout: Layout
    roles: Roles

    @property
    def name(self) -> str:
        return str(self.layout.source)

    def describe(self) -> dict[str, Any]:
        layout, roles, dialect = self.layout, self.roles, self.layout.dialect
        of_sets = {"label_columns": list(roles.flags), "label_separator": roles.separator}
        return {
            "file": self.name,
            "format": layout.format,
            "encoding": ", ".join(layout.encodings) or None,
            "delimiter": dialect.delimiter if dialect and len(layout.names) > 1 else None,
            "header": layout.has_header,
            "text_column": roles.text,
            "label_column": roles.label,
            "label_from_filename": roles.fixed_label,
            "rating_column": roles.rating,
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
        text = fields.get(self.roles.text)
        if text is None and self.layout.names and self.roles.text not in fields:
            return Malformed("too few fields")
        if isinstance(text, dict | list | tuple | bytes):
            return Malformed("text is not a string")
        text = _as_typed(text)
        if len(text) > MAX_RECORD_CHARS:
            raise too_large(self.name)
        return text.replace("\r\n", "\n") if "\r" in text else text

    def _label_set(self, fields: Fields) -> list[str] | str:
        """Or the reason to skip the record. An empty cell is a text with none of the labels."""
        roles = self.roles
        if roles.flags:
            flags = {name: flag_of(fields.get(name)) for name in roles.flags}
            wanted = sorted(name for name, flag in flags.items() if flag)
            return "a label is neither 0 nor 1" if None in flags.values() else wanted
        if not roles.label:
            return [roles.fixed_label] if roles.fixed_label else UNLABELLED
        if (cell := fields.get(roles.label)) is None:
            return UNLABELLED
        labels = split_labels(cell, roles.separator)
        if any(isinstance(label, dict | list | tuple) for label in labels):
            return "a label is not a single value"
        return sorted(set(map(_as_typed, labels)) - {""})

    def example(self, content: Any) -> Example | LabelSetExample | str:
        """The example, or the reason to skip this record."""
        fields = fields_of(self.layout, content)
        if isinstance(fields, Malformed):
            return fields
        text, roles = self.text_of(fields), self.roles
        if isinstance(text, Malformed) or not text:
            return text or BLANK
        needed = {roles.label, roles.rating, *roles.flags}
        if len(fields) < len(self.layout.names) and needed - {None, *fields}:
            return "too few fields"
        label, rating = roles.fixed_label, None
        if roles.label and not roles.multi_label:
            if isinstance(fields.get(roles.label), dict | list | tuple):
                is_fasttext = self.layout.format == "fasttext"
                return "several labels" if is_fasttext else "label is not a single value"
            if not (label := _as_typed(fields.get(roles.label))):
                return UNLABELLED
        if roles.rating and _as_typed(fields.get(roles.rating)).lower() not in NO_RATING:
            rating = parse_rating(fields[roles.rating])
            if rating is None:
                return "rating is not a number"
        if not roles.multi_label:
            return Example(text, label, rating)
        labels = self._label_set(fields)
        return labels if isinstance(labels, str) else LabelSetExample(text, None, rating, labels)

    def examples(self, tally: "Tally") -> Iterator[Example | LabelSetExample]:
        for line, content in raw_records(self.layout):
            found = self.example(content)
            if isinstance(found, str):
                tally.skip(self.name, line, found)
                continue
            tally.keep(self.name, found.label)
            tally.labels.update(found.text_labels if isinstance(found, LabelSetExample) else ())
            yield found


def record_size(raw: Raw) -> int:
    """Roughly, in characters."""
    content = raw[1]
    if isinstance(content, dict):
        return 100 + sum(len(str(value)) for value in content.values())
    return 100 + (len(content) if isinstance(content, str) else sum(map(len, content)))


def _as_typed(value: Any) -> str:
    if isinstance(value, str):
        return encodable(value).strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return json.dumps(value) if isinstance(value, bool) else str(value)


def readings_of(
    sources: Iterable[Source], options: ReadOptions, text_only: bool = False
) -> list[Reading]:
    """Looks at the start of every file, so that a mistake is reported before any long work."""
    readings = []
    for source in sources:
        layout = find_layout(source, options)
        for encoding in layout.encodings:
            announce(source, encoding)
        first = next(Reading(layout, Roles("")).chunks(SAMPLE_CHARS), [])[:SAMPLE_ROWS]
        parsed = [fields_of(layout, content) for _, content in first]
        rows = [fields for fields in parsed if isinstance(fields, dict)]
        if parsed and not rows:
            raise UserError(
                f"{source}, line {first[0][0]}: {parsed[0]}, and no record near it can be read "
                f"as {layout.format} either. Check the file's format and --encoding."
            )
        names = layout.names or tuple(dict.fromkeys(itertools.chain.from_iterable(rows)))
        roles = find_roles(source, names, rows, options, text_only) if rows else Roles("text")
        readings.append(Reading(layout, roles))
    for note in dict.fromkeys(note for reading in readings for note in reading.roles.notes):
        logger.info(note)
    return readings


@dataclass
class Tally:
    kept: Counter[str] = field(default_factory=Counter)  # by file
    labels: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    malformed: Counter[str] = field(default_factory=Counter)  # by file
    read: Counter[str] = field(default_factory=Counter)  # by file
    first_malformed: dict[str, tuple[int, str]] = field(default_factory=dict)

    def keep(self, file: str, label: str | None, count: int = 1) -> None:
        self.kept[file] += count
        self.read[file] += count
        if label is not None:
            self.labels[label] += count

    def skip(self, file: str, line: int, reason: str) -> None:
        self.skipped[str(reason)] += 1
        self.read[file] += 1
        if reason not in (BLANK, UNLABELLED):
            self.malformed[file] += 1
            self.first_malformed.setdefault(file, (line, reason))

    def check(self, max_malformed: float, need_rows: bool = True) -> None:
        for file, count in self.malformed.items():
            line, reason = self.first_malformed[file]
            found = f"{count:,} of {self.read[file]:,} rows of {file} are malformed"
            if count > max(max_malformed * self.read[file], FEW_MALFORMED):
                raise UserError(
                    f"{found}, first at line {line} ({reason}). The limit is {max_malformed:.0%}. "
                    "Check --encoding, --delimiter and the column options, or raise "
                    "--max-malformed."
                )
            logger.warning("%s, first at line %d (%s).", found, line, reason)
        if need_rows and not self.kept:
            reasons = ", ".join(f"{count} with {reason}" for reason, count in self.skipped.items())
            raise UserError(
                f"The input has no usable rows ({reasons or 'it is empty'}). "
                "Check the file and --text-column."
            )
        spellings = defaultdict(list)
        for label in sorted(self.labels):
            spellings[label.casefold()].append(label)
        for alike in (labels for labels in spellings.values() if len(labels) > 1):
            logger.warning("Labels differ only by case, and stay apart: %s", ", ".join(alike))
