"""`themes.csv`: every row of the input, in order, with its themes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.text_keys import text_key
from textnets.io.outputs import csv_bytes
from textnets.io.readers.examples import Reading
from textnets.io.readers.json_records import Malformed
from textnets.io.readers.records import fields_of, raw_records, remains_of
from textnets.io.readers.sample import value_at
from textnets.io.rows import Row
from textnets.records import Json

ADDED = ("part", "themes")


class InputRow(NamedTuple):
    cells: Json
    row: Row | None  # None if it is blank or malformed
    segment: str = ""


def rows_of_file(reading: Reading, segment_column: str | None) -> Iterator[InputRow]:
    for _, content in raw_records(reading.layout):
        cells, row = fields_of(reading.layout, content), reading.example(content)
        if isinstance(cells, Malformed):
            cells = remains_of(reading.layout, content)
        segment = value_at(cells, segment_column) if segment_column else None
        yield InputRow(
            cells,
            None if isinstance(row, str) else row,
            "" if segment is None else str(segment).strip(),
        )


def rows_of_corpus(corpus: Corpus, segment_column: str) -> Iterator[InputRow]:
    for row in (row for split in SPLITS for row in corpus.records(split)):
        known = {name: x for name, x in (("group", row.group), ("date", row.date)) if x}
        kept = row.kept or {}
        yield InputRow(known | kept, row, kept.get(segment_column, ""))


def table_of(
    inputs: Sequence[InputRow], parts: Mapping[int, str], themes: Mapping[str, list[str]]
) -> bytes:
    """`parts` are by a text's key. The input's own `text`, `rating` or `label` stays."""
    given = {name for own in inputs for name in own.cells}
    renamed = {name: name for name in ADDED}
    for name in ADDED:
        while renamed[name] in {*given, name}:
            renamed[name] = f"input_{renamed[name]}"

    def line(own: InputRow) -> Json:
        row = own.row or Row("")
        read = {"text": row.text, "rating": row.rating, "label": "; ".join(row.labels or ())}
        cells = {renamed.get(name, name): cell for name, cell in own.cells.items()}
        cells |= {name: value for name, value in read.items() if name not in cells}
        return cells | {
            "part": parts.get(text_key(row.text)),
            "themes": "; ".join(themes.get(row.text, ())),
        }

    return csv_bytes(list(map(line, inputs)), last=ADDED.__contains__)
