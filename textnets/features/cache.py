"""A corpus's labelled rows as feature shards, cached under a fingerprint of what made them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard, read_table, write_table
from textnets.errors import UserError
from textnets.features.featurizer import FeatureSettings, Featurizer
from textnets.features.loading import load_featurizer
from textnets.features.ragged import Columns, Ragged, Shards, take_rows
from textnets.io.storage import Location

FORMAT_VERSION = 1
INDEX = "index.json"


def class_labels(corpus: Corpus) -> list[str]:
    if reason := corpus.why_no_classifier():
        raise UserError(reason)
    return sorted(corpus.labels("train"))


def label_column(label_sets: Sequence[Sequence[str]], classes: Sequence[str]) -> Ragged:
    """A label that training never sees is -1."""
    number = {label: at for at, label in enumerate(classes)}
    return Ragged.of([np.array([number.get(x, -1) for x in own]) for own in label_sets], np.int32)


def labelled_rows(corpus: Corpus, shard: Shard, rows: int) -> list[tuple[str, list[str]]]:
    """Texts with their labels, among the shard's first `rows`."""
    table = corpus.read(shard).slice(0, rows)
    pairs = zip(table["text"].to_pylist(), corpus.label_sets(table), strict=True)
    return [(text, labels) for text, labels in pairs if labels is not None]


def vectors_file(path: str) -> Location:
    location = Location.of(path)
    if not location.is_file():
        raise UserError(f"features.vectors is {location}, which does not exist. Check the path.")
    return location


def cache_folder(
    storage: Location, corpus: Corpus, settings: FeatureSettings, fraction: float, encoder: str = ""
) -> Location:
    """`encoder` is the fingerprint of that model, or of the one whose features these are."""
    vectors = settings.vectors and vectors_file(settings.vectors).sha256()
    values = settings.to_dict() | {"vectors": vectors} | ({"weights": encoder} if encoder else {})
    recipe = [FORMAT_VERSION, corpus.fingerprint, values, fraction]
    return storage / "features" / hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]


def _columns(table: pa.Table) -> Columns:
    lists = {name: table[name].combine_chunks() for name in table.column_names}
    return {name: Ragged(x.values.to_numpy(), x.offsets.to_numpy()) for name, x in lists.items()}


@dataclass(frozen=True)
class FeatureSet:
    """One fitting's files. Two commands may fit at once, so each writes a folder of its own."""

    folder: Location

    @classmethod
    def cached(cls, cache: Location) -> "FeatureSet | None":
        return next((cls(folder) for folder in cache.folders() if (folder / INDEX).is_file()), None)

    @cached_property
    def index(self) -> dict[str, Any]:
        return (self.folder / INDEX).read_json()

    def featurizer(self) -> Featurizer:
        return load_featurizer(lambda name: (self.folder / name).read_bytes())

    def write_shard(
        self, file: str, featurizer: Featurizer, texts: Sequence[str], labels: Ragged
    ) -> None:
        columns = featurizer.encode(texts) | {"label": labels}
        lists = {n: pa.LargeListArray.from_arrays(c.offsets, c.values) for n, c in columns.items()}
        write_table(self.folder / file, pa.table(lists))

    def publish(self, labels: list[str], shards: list[Shard]) -> None:
        listed = [asdict(shard) for shard in sorted(shards, key=lambda s: s.file) if shard.rows]
        (self.folder / INDEX).write_json({"labels": labels, "shards": listed})

    def shards(self, split: str) -> list[Shard]:
        return [Shard(**shard) for shard in self.index["shards"] if shard["file"].startswith(split)]

    def _load(self, shard: Shard) -> Columns:
        return _columns(
            read_table(self.folder / shard.file, f"Delete {self.folder}, and run again")
        )

    def training_rows(self) -> Shards[Columns]:
        shards = self.shards("train")
        return Shards([shard.rows for shard in shards], lambda number: self._load(shards[number]))

    def validation_rows(self) -> Columns:
        return take_rows([(self._load(s), range(s.rows)) for s in self.shards("validation")])
