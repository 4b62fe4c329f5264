"""A prepared corpus, as its manifest describes it. The manifest is written last."""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa

from textnets.corpus.shards import SHARD_FILE, Shard, read_table
from textnets.errors import UserError, check_format
from textnets.io.storage import Location, PathLike, claim_folder

FORMAT_VERSION = 1
MANIFEST, SKIPPED = "manifest.json", "skipped.jsonl"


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
        if SHARD_FILE.fullmatch(name) and name not in current:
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

    @property
    def size(self) -> int:
        """In bytes of text."""
        return sum(shard.bytes for split in self.manifest["splits"] for shard in self.shards(split))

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
