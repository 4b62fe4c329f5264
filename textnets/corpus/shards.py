"""The Parquet files that hold a corpus's rows."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textnets.corpus.framing import frame
from textnets.errors import UserError
from textnets.io.rows import Row
from textnets.io.storage import PARTIAL, Location

SPLITS = ("train", "validation", "test")
# Every shard has these columns, which are the first fields of `Row`.
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("rating", pa.float32()),
        ("text_labels", pa.list_(pa.string())),
    ]
)
# A corpus has these only if the user named them. The columns that the user keeps come last.
GROUP, DATE = pa.field("group", pa.string()), pa.field("date", pa.timestamp("us"))
SHARD_FILE = re.compile(
    rf"({'|'.join(SPLITS)})/\.?part-\d{{5,}}-[0-9a-f]{{16}}\.parquet(\.\w+{re.escape(PARTIAL)})?"
)


@dataclass(frozen=True)
class Shard:
    file: str
    rows: int
    bytes: int  # as the language model reads them


@contextmanager
def _parquet(location: Location, remedy: str, whole: bool) -> Iterator[pq.ParquetFile]:
    """Errors of the storage itself keep their words, since those tell whether they may pass."""
    if not location.is_file():
        raise UserError(f"{location} is missing or damaged. {remedy}.")
    with pa.BufferReader(location.read_bytes()) if whole else location.open() as content:
        try:
            yield pq.ParquetFile(content, page_checksum_verification=True, pre_buffer=not whole)
        except (OSError, pa.ArrowException, UnicodeError) as error:
            if "AWS Error" in str(error):
                raise
            raise UserError(f"{location} is missing or damaged. {remedy}.") from error


def read_table(location: Location, remedy: str = "Run `textnets prepare` again") -> pa.Table:
    with _parquet(location, remedy, whole=True) as file:
        table = file.read(use_threads=False)
        table.validate(full=True)  # for shards from before they had checksums
        return table


def rows_of(table: pa.Table) -> list[Row]:
    columns = table.to_pydict()
    known = [columns.pop(name, [None] * len(table)) for name in Row._fields[:-1]]
    kept = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return list(map(Row, *known, kept) if columns else map(Row, *known))


def read_rows(location: Location, rows: np.ndarray, remedy: str) -> pa.Table:
    """In the order given. Only the row groups that hold them are fetched and decoded."""
    with _parquet(location, remedy, whole=False) as file:
        group_rows = file.metadata.row_group(0).num_rows  # Only the last can be shorter.
        groups, place = np.unique(rows // group_rows, return_inverse=True)
        table = file.read_row_groups(groups.tolist(), use_threads=False)
        return table.take(place * group_rows + rows % group_rows)


def write_table(location: Location, table: pa.Table, group_rows: int | None = None) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table,
        buffer,
        row_group_size=group_rows,
        compression="zstd",
        write_statistics=False,
        use_dictionary=["label"],
        write_page_checksum=True,
    )
    location.write_bytes(buffer.getvalue())


def write_shard(folder: Location, split: str, number: int, table: pa.Table) -> Shard:
    """Named by its content, so that a new corpus never writes over the shards of an old one."""
    texts = table["text"].combine_chunks()
    digest = hashlib.sha256(repr(table.drop_columns("text").to_pydict()).encode())
    digest.update(pc.binary_length(texts).to_numpy().astype("<i8"))
    as_one_list = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    digest.update(pc.binary_join(as_one_list, pa.scalar("", texts.type))[0].as_buffer())
    # Clean-up changes the length of few texts, so only those go through Python.
    changed = pc.match_substring_regex(texts, "&[#A-Za-z]|\r")
    framed = pc.sum(pc.binary_length(texts)).as_py() + len(table) * len(frame(""))
    for text in texts.filter(changed).to_pylist():
        framed += len(frame(text)) - len(text.encode()) - len(frame(""))
    file = f"{split}/part-{number:05}-{digest.hexdigest()[:16]}.parquet"
    write_table(folder / file, table)
    return Shard(file, len(table), framed)


def fingerprint_of(shards: list[Shard]) -> str:
    return hashlib.sha256("\n".join(sorted(s.file for s in shards)).encode()).hexdigest()[:16]


def holds_shards(location: Location) -> bool:
    """Whether this is a corpus, finished or not."""
    files = (
        file
        for split in SPLITS
        if (location / split).is_folder()
        for file in (location / split).files()
    )
    return any(SHARD_FILE.fullmatch(file.relative_to(location)) for file in files)
