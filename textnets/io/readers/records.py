"""Each format as a stream of raw records, and each raw record as named fields.

The two steps are apart because only the first must run in order: the raw records of one large file
can go to many workers for the second.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from textnets.errors import UserError, encodable
from textnets.io.readers.annotations import Fields
from textnets.io.readers.decoding import numbered_lines, open_text
from textnets.io.readers.delimited import Dialect, RowReader
from textnets.io.readers.json_records import (
    Malformed,
    parse_line,
    stream_values,
    table_records,
    undecodable,
)
from textnets.io.readers.options import MAX_RECORD_CHARS, too_large
from textnets.io.readers.parquet import parquet_rows
from textnets.io.readers.sources import Source
from textnets.io.readers.workbooks import sheet_rows

Raw = tuple[int, Any]  # the line or row on which a record starts, and its content
_TOTAL = ("total", "total:", "totals", "grand total")
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+?)(?:\s*,)?(?:\s+|$)")


@dataclass(frozen=True)
class Layout:
    """How one source is stored."""

    source: Source
    format: str
    encoding: str | None = None
    dialect: Dialect | None = None
    names: tuple[str, ...] = ()  # of a table's columns
    has_header: bool = False
    first_line: int = 1  # of a table's data, below any title and header
    above: frozenset[str] = frozenset()  # the title and header rows, which may come again
    part: str | None = None  # the sheet, or where in a JSON object the records are
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column
    part_encodings: tuple[str, ...] = ()  # of each document, or of the titles and the labels
    inner: str | None = None  # the field in which each record, such as a product, lists the rows

    @property
    def encodings(self) -> list[str]:
        """All that are used, the commonest first."""
        counts = Counter([self.encoding] if self.encoding else self.part_encodings)
        return [encoding for encoding, _ in counts.most_common()]


def _lines(layout: Layout) -> Iterator[Raw]:
    with open_text(layout.source, layout.encoding or "utf-8") as file:
        yield from numbered_lines(layout.source, file, keep_endings=bool(layout.dialect))


def _filled_lines(layout: Layout) -> Iterator[Raw]:
    return (raw for raw in _lines(layout) if not raw[1].isspace())


def _plain(layout: Layout) -> Iterator[Raw]:
    for number, line in _lines(layout):
        yield number, undecodable(line, layout.encoding) or {"text": line.removesuffix("\n")}


def _paired(layout: Layout) -> Iterator[Raw]:
    assert layout.source.labels
    text_encoding, label_encoding = layout.part_encodings
    texts = _lines(Layout(layout.source, "text", text_encoding))
    labels = _lines(Layout(layout.source.labels, "text", label_encoding))
    for text, label in itertools.zip_longest(texts, labels):
        if text and label:
            fields = {"text": text[1].removesuffix("\n"), "label": label[1].strip()}
            damage = undecodable(text[1], text_encoding) or undecodable(label[1], label_encoding)
            yield text[0], damage or fields
        elif (text or label)[1].strip():
            raise UserError(
                f"{layout.source} and {layout.source.labels} differ in length, so the labels "
                "cannot be matched to the texts. Download both again."
            )


def _documents(layout: Layout) -> Iterator[Raw]:
    documents = zip(layout.source.documents, layout.part_encodings, strict=True)
    for number, ((source, label), encoding) in enumerate(documents, 1):
        with open_text(source, encoding) as file:
            text = file.read(MAX_RECORD_CHARS + 1)
        if len(text) > MAX_RECORD_CHARS:
            raise too_large(str(source))
        fields = {"file": str(source), "text": text, "label": label}
        yield number, undecodable(text, encoding) or fields


def _json(layout: Layout) -> Iterator[Raw]:
    with open_text(layout.source, layout.encoding or "utf-8") as file:
        yield from stream_values(layout.source, file, layout.encoding)


def row_key(cells: Sequence[str]) -> str:
    return "\t".join(map(str.strip, cells)).rstrip().casefold()


def _table_rows(layout: Layout, rows: Iterator[Raw]) -> Iterator[Raw]:
    # An empty row is nothing, unless the table has one column: then it is a blank text.
    keep_empty = len(layout.names) == 1
    starts = {key.partition("\t")[0] for key in layout.above}
    for line, cells in rows:
        if line < layout.first_line or not (keep_empty or any(map(str.strip, cells))):
            continue
        if not (starts and row_key(cells[:1]) in starts and row_key(cells) in layout.above):
            yield line, cells


def _delimited(layout: Layout) -> Iterator[Raw]:
    assert layout.dialect
    reader = RowReader(_lines(layout), layout.dialect, len(layout.names) or None, layout.source)
    return _table_rows(layout, iter(reader))


def _sheet(layout: Layout) -> Iterator[Raw]:
    assert layout.part is not None
    return _table_rows(layout, sheet_rows(layout.source, layout.part))


def _json_table(layout: Layout) -> Iterator[Raw]:
    return enumerate(table_records(layout.source, layout.encoding or "utf-8"), 1)


_READERS: dict[str, Callable[[Layout], Iterator[Raw]]] = {
    "delimited": _delimited,
    "documents": _documents,
    "fasttext": _filled_lines,
    "json": _json,
    "json lines": _filled_lines,
    "json table": _json_table,
    "parquet": lambda layout: enumerate(parquet_rows(layout.source), 1),
    "text": _plain,
    "titles and labels": _paired,
    "xlsx": _sheet,
}


def _inner_records(layout: Layout, key: str) -> Iterator[Raw]:
    for line, content in _READERS[layout.format](layout):
        if not isinstance(outer := fields_of(layout, content), dict):
            yield line, outer
            continue
        parent = {name: value for name, value in outer.items() if name != key}
        listed = outer.get(key) or []
        for row in listed if isinstance(listed, list) else [listed]:
            is_record = isinstance(row, dict)
            yield (
                line,
                {"parent": parent} | row
                if is_record
                else Malformed("not a JSON object").of(str(row)),
            )


def raw_records(layout: Layout) -> Iterator[Raw]:
    return _inner_records(layout, layout.inner) if layout.inner else _READERS[layout.format](layout)


def _fasttext_fields(line: str) -> Fields | Malformed:
    if not (labels := FASTTEXT_LABEL.findall(line)):
        return Malformed("no __label__")
    text = FASTTEXT_LABEL.sub("", line).strip()
    return {"label": labels if len(labels) > 1 else labels[0], "text": text}


def named_cells(layout: Layout, cells: list[str]) -> Fields:
    """With those beyond the header that hold anything."""
    fields, width = dict(zip(layout.names, cells, strict=False)), len(layout.names)
    if len(cells) > width:
        fields |= {f"unnamed_{at}": x for at, x in enumerate(cells[width:], width) if x.strip()}
    return fields


def _table_fields(layout: Layout, cells: list[str]) -> Fields | Malformed:
    if damage := undecodable("".join(cells), layout.encoding):
        return damage
    says_total = len(cells) > 1 and cells[0].strip().casefold() in _TOTAL
    if says_total and not any(map(str.isalpha, "".join(cells[1:]))):
        return Malformed("a row of totals")
    fields = named_cells(layout, cells)
    if layout.format == "xlsx":  # no cell can slip: more are notes, and fewer are empty
        return dict.fromkeys(layout.names, "") | fields
    return Malformed("too many fields") if len(fields) > len(layout.names) else fields


def remains_of(layout: Layout, content: Any) -> Fields:
    """All that a malformed record holds."""
    if isinstance(content, list):
        return {name: encodable(cell) for name, cell in named_cells(layout, content).items()}
    return {"raw": encodable(getattr(content, "raw", content)).rstrip("\n")}


def fields_of(layout: Layout, content: Any) -> Fields | Malformed:
    if isinstance(content, dict | Malformed):
        return content
    if layout.format == "json lines":
        return undecodable(content, layout.encoding) or parse_line(content)
    if layout.format == "fasttext":
        return undecodable(content, layout.encoding) or _fasttext_fields(content)
    return _table_fields(layout, content)
