"""Parquet files as rows of Python values."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from textnets.io.readers.sources import Source

BATCH_ROWS, BATCH_BYTES = 256, 2**25


def parquet_schema(source: Source) -> pa.Schema:
    with source.open() as file:
        return pq.read_schema(file)


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """By column, where Hugging Face's `datasets` wrote numbers in place of labels."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        single = {
            k: v[0] if isinstance(v, list) else v.get("feature", v) for k, v in features.items()
        }
        return {k: v["names"] for k, v in single.items() if v.get("_type") == "ClassLabel"}
    except (TypeError, KeyError, ValueError, AttributeError, IndexError):
        return {}


def _largest_dictionary(group: pq.RowGroupMetaData) -> float:
    """Roughly, in bytes. Every row may repeat a value as large as that."""
    columns = map(group.column, range(group.num_columns))
    return max(
        (
            (column.data_page_offset - column.dictionary_page_offset)
            * column.total_uncompressed_size
            / column.total_compressed_size
            for column in columns
            if column.has_dictionary_page
        ),
        default=0,
    )


def _holds_times(type_: pa.DataType) -> bool:
    inner = (type_.field(at).type for at in range(type_.num_fields))
    return pa.types.is_temporal(type_) or any(map(_holds_times, inner))


def _unpacked(value: pa.Scalar, of_time: Callable[[pa.Scalar], Any]) -> Any:
    if not value.is_valid or not _holds_times(value.type):
        return value.as_py()
    if isinstance(value, pa.StructScalar):
        return {key: _unpacked(inner, of_time) for key, inner in value.items()}
    if isinstance(value, pa.ListScalar):
        return [_unpacked(inner, of_time) for inner in value.values]
    return of_time(value)


@dataclass(frozen=True)
class Times:
    """A value with dates or times in it. Python's own have no nanoseconds, and end in 9999."""

    counts: Any
    type: pa.DataType

    @property
    def scalar(self) -> pa.Scalar:
        return pa.scalar(self.counts, self.type)

    def __str__(self) -> str:
        text = _unpacked(self.scalar, lambda time: time.cast(pa.string()).as_py())
        return text if isinstance(text, str) else json.dumps(text, default=str)

    def for_python(self) -> Any:
        try:
            return self.scalar.as_py()
        except (OverflowError, ValueError):
            return str(self)


def _values(column: pa.Array) -> list[Any]:
    if not _holds_times(column.type):
        return column.to_pylist()
    counts = (_unpacked(value, attrgetter("value")) for value in column)
    return [None if own is None else Times(own, column.type) for own in counts]


def parquet_rows(source: Source) -> Iterator[dict[str, Any]]:
    with source.open() as stream:
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        for group in range(file.num_row_groups):
            fitting = BATCH_BYTES / max(_largest_dictionary(file.metadata.row_group(group)), 1)
            for batch in file.iter_batches(int(min(max(fitting, 1), BATCH_ROWS)), [group]):
                for row in zip(*map(_values, batch.columns), strict=True):
                    yield dict(zip(batch.schema.names, row, strict=True))
