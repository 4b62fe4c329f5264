"""Each format as a stream of raw records, and each raw record as named fields.

The two steps are apart because only the first must run in order: the raw records of one large file
can go to many workers for the second.
"""

import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow.parquet as pq

from textnets.errors import UserError
from textnets.io.readers.decoding import numbered_lines, open_text
from textnets.io.readers.delimited import Dialect, RowReader
from textnets.io.readers.json_records import Malformed, parse_line, stream_values, undecodable
from textnets.io.readers.options import MAX_RECORD_CHARS, MAX_WORKBOOK_BYTES, too_large
from textnets.io.readers.sources import Source

Raw = tuple[int, Any]  # the line or row on which a record starts, and its content
Fields = dict[str, Any]
_FASTTEXT = re.compile(r"\s*((?:__label__\S+\s*)+),?\s*(.*)", re.DOTALL)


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
    part_encodings: tuple[str, ...] = ()  # of each document, or of the titles and the labels

    @property
    def encodings(self) -> list[str]:
        """All that are used, the commonest first."""
        counts = Counter([self.encoding] if self.encoding else self.part_encodings)
        return [encoding for encoding, _ in counts.most_common()]


def _lines(layout: Layout) -> Iterator[Raw]:
    with open_text(layout.source, layout.encoding or "utf-8") as file:
        yield from numbered_lines(layout.source, file)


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


def _table_rows(layout: Layout, rows: Iterator[Raw]) -> Iterator[Raw]:
    # An empty row is nothing, unless the table has one column: then it is a blank text.
    keep_empty = len(layout.names) == 1
    for row in rows:
        if row[0] >= layout.first_line and (keep_empty or any(map(str.strip, row[1]))):
            yield row


def _delimited(layout: Layout) -> Iterator[Raw]:
    assert layout.dialect
    width = len(layout.names) or None
    return _table_rows(layout, iter(RowReader(_lines(layout), layout.dialect, width)))


def _sheet(layout: Layout) -> Iterator[Raw]:
    import openpyxl

    with layout.source.open() as file:
        content = io.BytesIO(file.read(MAX_WORKBOOK_BYTES))
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES:
            raise UserError(
                f"{layout.source} unpacks to more than the limit of {MAX_WORKBOOK_BYTES:,} bytes "
                "for a workbook. Save it as CSV."
            )
    try:
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write wrong ones
        # A cover sheet or a legend is shorter than the data.
        sheet = max(sheets, key=lambda s: len(list(itertools.islice(s.values, 200))))
        for number, cells in enumerate(sheet.values, 1):
            yield number, ["" if cell is None else str(cell) for cell in cells]
    except (KeyError, ValueError, SyntaxError, OSError) as error:
        raise UserError(
            f"{layout.source} is not a whole workbook ({error}). Save it again."
        ) from error


def _parquet(layout: Layout) -> Iterator[Raw]:
    with layout.source.open() as file:
        batches = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False).iter_batches(256)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)


_READERS: dict[str, Callable[[Layout], Iterator[Raw]]] = {
    "delimited": _delimited,
    "documents": _documents,
    "fasttext": _filled_lines,
    "json": _json,
    "json lines": _filled_lines,
    "parquet": _parquet,
    "text": _plain,
    "titles and labels": _paired,
    "xlsx": lambda layout: _table_rows(layout, _sheet(layout)),
}


def raw_records(layout: Layout) -> Iterator[Raw]:
    return _READERS[layout.format](layout)


def _fasttext_fields(line: str) -> Fields | Malformed:
    match = _FASTTEXT.match(line)
    if not match:
        return Malformed("no __label__")
    labels = [label.removeprefix("__label__") for label in match[1].split()]
    return {"label": labels if len(labels) > 1 else labels[0], "text": match[2].removesuffix("\n")}


def _table_fields(layout: Layout, cells: list[str]) -> Fields | Malformed:
    if damage := undecodable("".join(cells), layout.encoding):
        return damage
    width = len(layout.names)
    if len(cells) > width and any(map(str.strip, cells[width:])):
        return Malformed("too many fields")
    if (
        layout.has_header
        and width > 1
        and cells[-1] == layout.names[-1]
        and (*cells,) == layout.names
    ):
        return Malformed("repeated header")
    fields = dict(zip(layout.names, cells, strict=False))
    # A sheet leaves out the empty cells at the end of a row.
    return dict.fromkeys(layout.names, "") | fields if layout.format == "xlsx" else fields


def fields_of(layout: Layout, content: Any) -> Fields | Malformed:
    if layout.format == "json lines":
        return undecodable(content, layout.encoding) or parse_line(content)
    if layout.format == "fasttext":
        return undecodable(content, layout.encoding) or _fasttext_fields(content)
    return _table_fields(layout, content) if isinstance(content, list) else content
