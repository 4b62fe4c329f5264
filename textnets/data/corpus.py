"""A prepared corpus: Parquet shards, and a manifest that is written last."""

import hashlib
import itertools
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from textnets.errors import UserError, check_format
from textnets.features.ragged import Ragged
from textnets.features.text import byte_rows, frame
from textnets.storage import PARTIAL, Location, PathLike, claim_folder
from textnets.training.stream import Shards

FORMAT_VERSION = 1
MANIFEST, SKIPPED = "manifest.json", "skipped.jsonl"
SPLITS = ("train", "validation", "test")
VALIDATION_BYTES = 2**18  # the same for every language model, so that their scores compare
SCHEMA = pa.schema(
    [
        ("text", pa.large_string()),
        ("label", pa.string()),
        ("rating", pa.float32()),
        ("text_labels", pa.list_(pa.string())),  # all labels of a text that has several
    ]
)
_SHARD_FILE = re.compile(
    rf"({'|'.join(SPLITS)})/\.?part-\d{{5,}}-[0-9a-f]{{16}}\.parquet(\.\w+{re.escape(PARTIAL)})?"
)


@dataclass(frozen=True)
class Shard:
    file: str
    rows: int
    bytes: int  # as the language model reads them


def read_table(location: Location, columns: list[str] | None = None) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(location.read_bytes())).read(
            columns, use_threads=False
        )
    except (FileNotFoundError, pa.ArrowInvalid) as error:
        raise UserError(
            f"{location} is missing or damaged. Run `textnets prepare` again."
        ) from error


def write_table(location: Location, table: pa.Table) -> None:
    buffer = pa.BufferOutputStream()
    pq.write_table(
        table, buffer, compression="zstd", write_statistics=False, use_dictionary=["label"]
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
    return any(_SHARD_FILE.fullmatch(file.relative_to(location)) for file in files)


def is_corpus(location: Location) -> bool:
    try:
        return (location / MANIFEST).is_file() and "splits" in (location / MANIFEST).read_json()
    except (ValueError, TypeError):
        return False


def claim(folder: Location, overwrite: bool) -> None:
    if (folder / MANIFEST).is_file() and not is_corpus(folder):
        raise UserError(
            f"{folder} has a {MANIFEST} that textnets did not write. Choose another --out."
        )
    claim_folder(folder, [MANIFEST, SKIPPED], overwrite)


def publish(folder: Location, manifest: dict[str, Any], skipped: IO[bytes]) -> None:
    """Makes the shards a corpus, then removes those of an older or unfinished one."""
    with (folder / SKIPPED).writing() as log:
        shutil.copyfileobj(skipped, log)
    (folder / MANIFEST).write_json({"format_version": FORMAT_VERSION} | manifest)
    current = {shard["file"] for split in manifest["splits"].values() for shard in split["shards"]}
    for file in folder.files():
        name = file.relative_to(folder)
        if _SHARD_FILE.fullmatch(name) and name not in current:
            file.delete()


@dataclass(frozen=True)
class Corpus:
    location: Location
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: PathLike) -> "Corpus":
        location = Location.of(path)
        if not (location / MANIFEST).is_file():
            problem = (
                f"has no {MANIFEST}, so it is not a corpus, or an unfinished one"
                if location.is_folder()
                else "is a file, not a corpus"
                if location.is_file()
                else "does not exist"
            )
            raise UserError(
                f"{location} {problem}. Make one with `textnets prepare INPUT --out CORPUS`."
            )
        try:
            manifest = (location / MANIFEST).read_json()
            check_format(f"The corpus {location}", manifest["format_version"], FORMAT_VERSION)
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{location / MANIFEST} is damaged or not ours. Run `textnets prepare` again."
            ) from error
        return cls(location, manifest)

    @property
    def fingerprint(self) -> str:
        return self.manifest["fingerprint"]

    def shards(self, split: str) -> list[Shard]:
        return [Shard(**shard) for shard in self.manifest["splits"][split]["shards"]]

    def rows(self, split: str) -> int:
        return self.manifest["splits"][split]["rows"]

    def labels(self, split: str) -> dict[str, int]:
        return self.manifest["splits"][split]["labels"]

    def require(self, split: str) -> None:
        if not self.rows(split):
            option = "--test-fraction" if split != "validation" else "--validation FILE"
            raise UserError(
                f"The corpus {self.location} has no {split} rows. "
                f"Prepare it again with more texts, or with another {option}."
            )

    def read(self, shard: Shard) -> pa.Table:
        return read_table(self.location / shard.file)

    def records(self, split: str) -> Iterator[dict[str, Any]]:
        """In the corpus's shuffled order, so any prefix is a random sample."""
        for shard in self.shards(split):
            yield from self.read(shard).to_pylist()

    def record_batches(self, split: str, limit: int | None) -> Iterator[list[dict[str, Any]]]:
        records = itertools.islice(self.records(split), limit)
        return iter(lambda: list(itertools.islice(records, 4096)), [])

    def training_shards(self, fraction: float) -> list[tuple[Shard, int]]:
        """The first `fraction` of the training split: shards, and how many rows of each."""
        wanted, chosen = max(round(fraction * self.rows("train")), 1), []
        for shard in self.shards("train"):
            if wanted > 0:
                chosen.append((shard, min(shard.rows, wanted)))
                wanted -= shard.rows
        return chosen

    def training_bytes(self, fraction: float) -> Shards[Ragged]:
        chosen = self.training_shards(fraction)

        def load(number: int) -> Ragged:
            shard, rows = chosen[number]
            return byte_rows(map(frame, self.read(shard)["text"][:rows].to_pylist()))

        sizes = [
            shard.bytes if rows == shard.rows else len(load(number).values)
            for number, (shard, rows) in enumerate(chosen)
        ]
        return Shards(sizes, load)

    def validation_bytes(self) -> Ragged:
        documents, left = [], VALIDATION_BYTES
        for record in self.records("validation"):
            # Cut, so that one huge text cannot be all of validation.
            documents.append(frame(record["text"])[: VALIDATION_BYTES // 32])
            if (left := left - len(documents[-1])) <= 0:
                break
        return byte_rows(documents)
