"""A prepared corpus, as its manifest describes it. The manifest is written last."""

import itertools
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import IO

import pyarrow as pa

from textnets.corpus.shards import SHARD_FILE, SPLITS, Shard, read_table, rows_of
from textnets.errors import UserError
from textnets.formats import CORPUS_FORMAT, upgrade_manifest
from textnets.io.outputs import Outputs, require_not_inputs
from textnets.io.readers.options import ColumnNames
from textnets.io.rows import Row
from textnets.io.storage import Location, PathLike
from textnets.records import Json, from_json

FEW_VALIDATION_ROWS, FEW_FOR_EACH_CLASS, MOST_POOLED_ROWS = 50, 3, 5000
POOLED = ", pooled"
MANIFEST, SKIPPED = "manifest.json", "skipped.jsonl"


@dataclass(frozen=True)
class Split:
    rows: int
    labels: dict[str, int]
    shards: list[Shard]
    unlabelled: int = 0  # rows


@dataclass(frozen=True)
class Manifest:
    fingerprint: str
    rows: int
    skipped: dict[str, int]  # by reason
    repeats: int
    overlap: int  # rows that repeat a text of another split
    labels: dict[str, int]
    options: Json  # of `prepare`
    splits: dict[str, Split]
    near_copies: int = 0  # rows that went to another split, to lie with their near copies
    files: list[Json] = field(default_factory=list)  # how each input was read


def is_corpus(location: Location) -> bool:
    try:
        return (location / MANIFEST).is_file() and "splits" in (location / MANIFEST).read_json()
    except (ValueError, TypeError):
        return False


def claim(folder: Location, overwrite: bool, inputs: Iterable[Location]) -> None:
    """Refuses unless a corpus may be written in `folder`, in place of any that is there."""
    if (folder / MANIFEST).is_file() and not is_corpus(folder):
        raise UserError(
            f"{folder} has a {MANIFEST} that textnets did not write. Choose another --out."
        )
    parts = [folder / split for split in SPLITS if (folder / split).is_folder()]
    files = [file for part in parts for file in part.files()]
    shards = [file for file in files if SHARD_FILE.fullmatch(file.relative_to(folder))]
    require_not_inputs([*shards, folder / MANIFEST, folder / SKIPPED], inputs)
    Outputs.claim(folder, [MANIFEST, SKIPPED], overwrite)


def publish(folder: Location, manifest: Manifest, skipped: IO[bytes]) -> None:
    """Makes the shards a corpus, then removes those of an older or unfinished one."""
    with (folder / SKIPPED).writing() as log:
        shutil.copyfileobj(skipped, log)
    (folder / MANIFEST).write_json({"format_version": CORPUS_FORMAT} | asdict(manifest))
    current = {shard.file for split in manifest.splits.values() for shard in split.shards}
    for file in folder.files():
        name = file.relative_to(folder)
        if SHARD_FILE.fullmatch(name) and name not in current:
            file.delete()


@dataclass(frozen=True)
class Corpus:
    location: Location
    manifest: Manifest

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
            stored = upgrade_manifest((location / MANIFEST).read_json(), str(location))
            manifest = from_json(Manifest, stored)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{location / MANIFEST} is damaged or not ours. Run `textnets prepare` again."
            ) from error
        return cls(location, manifest)

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def multi_label(self) -> bool:
        return bool(self.manifest.options["multi_label"])

    @property
    def columns(self) -> tuple[ColumnNames, ...]:
        """The distinct ways in which its files were read."""

        def names(given: str | list[str] | None) -> tuple[str, ...]:
            return (given,) if isinstance(given, str) else tuple(given or ())

        each = (
            ColumnNames(
                names(file["text_column"]),
                names(file.get("label_columns") or file["label_column"]),
                file.get("label_separator"),
                file.get("rating_column"),
            )
            for file in self.manifest.files
        )
        return tuple(dict.fromkeys(each))

    @property
    def has_few_labels(self) -> bool:
        """Too few for the validation split to weigh and calibrate a classifier."""
        rows, held_out = (self.labelled_rows(split) for split in ("train", "validation"))
        enough = max(FEW_VALIDATION_ROWS, FEW_FOR_EACH_CLASS * len(self.pooled().labels("train")))
        is_published = self.manifest.options["published_validation"]
        return held_out < enough and rows + held_out <= MOST_POOLED_ROWS and not is_published

    def labelled_rows(self, split: str) -> int:
        if not self.multi_label:
            return sum(self.labels(split).values())
        return max(self.rows(split) - self.manifest.splits[split].unlabelled, 0)

    @property
    def is_pooled(self) -> bool:
        return self.fingerprint.endswith(POOLED)

    def pooled(self) -> "Corpus":
        """With the validation rows among the training rows."""
        train, validation = (self.manifest.splits[name] for name in ("train", "validation"))
        both = Split(
            train.rows + validation.rows,
            Counter(train.labels) + Counter(validation.labels),
            train.shards + validation.shards,
            train.unlabelled + validation.unlabelled,
        )
        splits = self.manifest.splits | {"train": both, "validation": Split(0, {}, [])}
        fingerprint = self.fingerprint + POOLED
        return Corpus(self.location, replace(self.manifest, splits=splits, fingerprint=fingerprint))

    def head(self, split: str, rows: int | None) -> "Corpus":
        """With a split cut to its first `rows`, which are a random sample. Label counts stay."""
        if rows is None or rows >= self.rows(split):
            return self
        shards, wanted = [], rows
        for shard in self.shards(split):
            if (taken := min(shard.rows, wanted)) > 0:
                shards.append(replace(shard, rows=taken, bytes=shard.bytes * taken // shard.rows))
                wanted -= taken
        unlabelled = self.manifest.splits[split].unlabelled * rows // self.rows(split)
        splits = self.manifest.splits | {split: Split(rows, self.labels(split), shards, unlabelled)}
        # Features and validation scores are known by the fingerprint, and test rows enter neither.
        fingerprint = self.fingerprint + ("" if split == "test" else f", {rows} {split} rows")
        return Corpus(self.location, replace(self.manifest, splits=splits, fingerprint=fingerprint))

    def why_no_classifier(self) -> str | None:
        labels = self.labels("train")
        if not labels:
            return (
                f"A classifier needs labels, and the corpus {self.location} has none. "
                "Prepare it with --label-column"
                + (" or --label-from-filename." if len(self.manifest.files) > 1 else ".")
            )
        if len(labels) == 1:
            return (
                "A classifier needs at least two classes, and every training row of "
                f"{self.location} is labelled {min(labels)!r}. Add texts of another class, or "
                "check --label-column."
            )
        if self.is_pooled and max(labels.values()) < 2:
            return f"No class of {self.location} has two training texts. Add more of each."
        if not self.is_pooled and not labels.keys() & self.labels("validation").keys():
            return (
                f"No validation row of {self.location} has a label that occurs in training. "
                "Check the label column of both."
            )
        return None

    @property
    def size(self) -> int:
        """In bytes of text."""
        return sum(shard.bytes for split in self.manifest.splits for shard in self.shards(split))

    def shards(self, split: str) -> list[Shard]:
        return self.manifest.splits[split].shards

    def rows(self, split: str) -> int:
        return self.manifest.splits[split].rows

    def labels(self, split: str) -> dict[str, int]:
        return self.manifest.splits[split].labels

    def delete(self) -> None:
        shards = (shard.file for split in SPLITS for shard in self.shards(split))
        for name in (MANIFEST, SKIPPED, *shards):
            (self.location / name).delete()

    def require(self, split: str) -> None:
        if not self.rows(split):
            option = "--test-fraction" if split != "validation" else "--validation FILE"
            raise UserError(
                f"The corpus {self.location} has no {split} rows. "
                f"Prepare it again with more texts, or with another {option}."
            )

    def read(self, shard: Shard) -> pa.Table:
        return read_table(self.location / shard.file)[: shard.rows]

    def shard_records(self, shard: Shard) -> list[Row]:
        return rows_of(self.read(shard))

    def records(self, split: str) -> Iterator[Row]:
        """In the corpus's shuffled order, so any prefix is a random sample."""
        for shard in self.shards(split):
            yield from self.shard_records(shard)

    def record_batches(self, split: str, limit: int | None) -> Iterator[list[Row]]:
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
