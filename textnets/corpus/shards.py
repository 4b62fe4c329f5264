"""The Parquet files that hold a corpus's rows."""

import hashlib
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textnets.corpus.framing import frame
from textnets.errors import UserError
from textnets.io.storage import PARTIAL, Location

SPLITS = ("train", "validation", "test")
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("rating", pa.float32()),
        (
            "text_labels",
            pa.list_(pa.string()),
        ),  # of a text with several, or in a multi-label corpus
    ]
)
SHARD_FILE = re.compile(
    rf"({'|'.join(SPLITS)})/\.?part-\d{{5,}}-[0-9a-f]{{16}}\.parquet(\.\w+{re.escape(PARTIAL)})?"
)


@dataclass(frozen=True)
class Shard:
    file: str
    rows: int
    bytes: int  # as the language model reads them


def read_table(location: Location, remedy: str = "Run `textnets prepare` again") -> pa.Table:
    content = pa.BufferReader(location.read_bytes() if location.is_file() else b"")
    try:
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        table.validate(full=True)  # for shards from before they had checksums
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise UserError(f"{location} is missing or damaged. {remedy}.") from error
    return table


def write_table(location: Location, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table,
        buffer,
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
