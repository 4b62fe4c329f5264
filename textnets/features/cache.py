"""A corpus's labelled rows as feature shards, cached under a fingerprint of what made them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard, read_rows, read_table, write_table
from textnets.errors import UserError
from textnets.features.featurizer import FeatureSettings, Featurizer
from textnets.features.loading import load_featurizer
from textnets.features.ragged import BLOCK_ROWS, FeatureColumns, Ragged, Shards, take_rows
from textnets.io.rows import Row
from textnets.io.storage import Location, cache_key
from textnets.records import Json

INDEX = "index.json"


def class_labels(corpus: Corpus) -> list[str]:
    if reason := corpus.why_no_classifier():
        raise UserError(reason)
    return sorted(corpus.labels("train"))


def label_column(label_sets: Sequence[Sequence[str]], classes: Sequence[str]) -> Ragged:
    """A label that training never sees is -1."""
    number = {label: at for at, label in enumerate(classes)}
    return Ragged.of([np.array([number.get(x, -1) for x in own]) for own in label_sets], np.int32)


def labelled_rows(corpus: Corpus, shard: Shard, rows: int) -> list[Row]:
    """Returns those among the shard's first `rows`."""
    return [row for row in corpus.shard_records(shard)[:rows] if row.labels is not None]


def rows_in_feature_order(corpus: Corpus, split: str) -> list[Row]:
    """A split's labelled rows, in the order in which its feature shards hold them."""
    shards = sorted(corpus.shards(split), key=lambda shard: shard.file.split("/")[1])
    return [row for shard in shards for row in labelled_rows(corpus, shard, shard.rows)]


def vectors_file(path: str) -> Location:
    location = Location.of(path)
    if not location.is_file():
        raise UserError(f"features.vectors is {location}, which does not exist. Check the path.")
    return location


def cache_folder(
    storage: Location, corpus: Corpus, settings: FeatureSettings, fraction: float, encoder: str = ""
) -> Location:
    """`encoder` is the fingerprint of that model, or of the one whose features these are."""
    vectors = settings.vectors
    if vectors and not settings.has_static_vectors:
        vectors = vectors_file(vectors).sha256()
    recipe = [corpus.fingerprint, asdict(settings) | {"vectors": vectors}, encoder, fraction]
    return storage / "features" / cache_key(recipe)


def _columns(table: pa.Table) -> FeatureColumns:
    lists = {name: table[name].combine_chunks() for name in table.column_names}
    return {name: Ragged(x.values.to_numpy(), x.offsets.to_numpy()) for name, x in lists.items()}


@dataclass(frozen=True)
class FeatureSet:
    """One fitting's files."""

    folder: Location

    @cached_property
    def index(self) -> Json:
        return (self.folder / INDEX).read_json()

    @property
    def labels(self) -> list[str]:
        return self.index["labels"]

    def featurizer(self) -> Featurizer:
        return load_featurizer(lambda name: (self.folder / name).read_bytes())

    def write_shard(
        self, file: str, featurizer: Featurizer, texts: Sequence[str], labels: Ragged
    ) -> None:
        columns = featurizer.encode(texts) | {"label": labels}
        lists = {n: pa.LargeListArray.from_arrays(c.offsets, c.values) for n, c in columns.items()}
        write_table(self.folder / file, pa.table(lists), BLOCK_ROWS)

    def publish(self, labels: list[str], shards: list[Shard]) -> None:
        listed = [asdict(shard) for shard in sorted(shards, key=lambda s: s.file) if shard.rows]
        (self.folder / INDEX).write_json({"labels": labels, "shards": listed})

    def shards(self, split: str) -> list[Shard]:
        return [Shard(**shard) for shard in self.index["shards"] if shard["file"].startswith(split)]

    @property
    def _remedy(self) -> str:
        return f"Delete {self.folder}, and run again"

    def _load(self, shard: Shard) -> FeatureColumns:
        return _columns(read_table(self.folder / shard.file, self._remedy))

    def training_rows(self) -> Shards[FeatureColumns]:
        shards = self.shards("train")
        return Shards(
            [shard.rows for shard in shards],
            lambda number: self._load(shards[number]),
            lambda number, rows: _columns(
                read_rows(self.folder / shards[number].file, rows, self._remedy)
            ),
        )

    def validation_rows(self) -> FeatureColumns:
        return take_rows([(self._load(s), range(s.rows)) for s in self.shards("validation")])
