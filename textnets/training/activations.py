"""A source model's units for a corpus, computed once into shards that every trial shares."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from textnets import bundle
from textnets.corpus.framing import clean
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.errors import UserError
from textnets.features.cache import INDEX, FeatureSet
from textnets.features.fitting.shards import Mapper
from textnets.features.ragged import Columns, Ragged
from textnets.io.cache_folders import new_cache_folder
from textnets.io.progress import progress_bar
from textnets.io.storage import Location
from textnets.models.probeable import Probeable, has_positions, read_pieces
from textnets.training.source import Source

FORMAT_VERSION = 1
SHARD_VALUES, SHARD_TEXTS = 2**24, 2048
VALIDATION_ROWS = 8192
DOCUMENT_CHARS, POSITION_CHARS = 8192, 2048  # the latter so that no text fills many batches
LARGEST_HALF = float(np.finfo(np.float16).max)


class Part(NamedTuple):
    """The texts that one shard of activations is made of."""

    file: str
    of: Shard
    texts: slice


class ActivationSet(FeatureSet):
    """A row is the trained source's units and then the untrained one's. It keeps the source."""

    def source(self, device: str = "cpu") -> bundle.Model:
        return Source.reopen(self.folder, device)

    def _load(self, shard: Shard) -> Columns:
        try:
            rows = safetensors.numpy.load((self.folder / shard.file).read_bytes())["units"]
        except (FileNotFoundError, safetensors.SafetensorError) as error:
            raise UserError(f"{self.folder} is damaged. Delete it, and run again.") from error
        return {"units": Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows[0].size)}


def _as_read(units: Probeable, site: str, text: str) -> str:
    most = POSITION_CHARS if units.sites[site].per_position else DOCUMENT_CHARS
    return (clean(text) if has_positions(units) else text)[:most]


def _parts(
    units: Probeable,
    site: str,
    split: str,
    corpus: Corpus,
    shards: list[tuple[Shard, int]],
    most: int,
) -> Iterator[Part]:
    """The split's first texts, which are a random sample, up to about `most` rows."""
    per_position, width = units.sites[site].per_position, units.sites[site].width
    for number, (shard, count) in enumerate(shards):
        start = rows = 0
        for end, text in enumerate(corpus.read(shard)["text"][:count].to_pylist(), 1):
            rows += (
                len(units.pieces(_as_read(units, site, text), site).positions)
                if per_position
                else 1
            )
            if rows >= min(most, SHARD_VALUES // width) or end in (count, start + SHARD_TEXTS):
                yield Part(f"{split}-{number:05}-{start:07}.safetensors", shard, slice(start, end))
                start, rows, most = end, 0, most - rows
                if most <= 0:
                    return


def _start(
    corpus: Corpus, activations: ActivationSet, site: str, device: str
) -> Callable[[Part], tuple[Shard, int]]:
    trained = bundle.probeable_of(activations.source(device))
    models = trained, trained.untrained()

    def read(model: Probeable, texts: list[str]) -> np.ndarray:
        if model.sites[site].per_position:
            units = np.concatenate([rows for _, rows in read_pieces(model, texts, site)])
        else:
            units = model.read(texts, (), [site]).of_documents[site]
        return units.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16)

    def write(part: Part) -> tuple[Shard, int]:
        texts = [
            _as_read(trained, site, t) for t in corpus.read(part.of)["text"][part.texts].to_pylist()
        ]
        rows = np.stack([read(model, texts) for model in models], 1)
        (activations.folder / part.file).write_bytes(safetensors.numpy.save({"units": rows}))
        size = sum(len(text.encode()) for text in texts)
        return Shard(part.file, len(rows), size), trained.texts_past_context(texts)

    return write


def ensure_activations(
    storage: Location,
    corpus: Corpus,
    source: Source,
    site: str,
    most_rows: int,
    fraction: float,
    mapper: Mapper,
) -> ActivationSet:
    recipe = [FORMAT_VERSION, corpus.fingerprint, source.name, source.fingerprint]
    key = hashlib.sha256(json.dumps([*recipe, site, most_rows, fraction]).encode()).hexdigest()
    cache = storage / "activations" / key[:16]
    if cached := FeatureSet.cached(cache):
        return ActivationSet(cached.folder)

    activations = ActivationSet(new_cache_folder(cache))
    source.save(activations.folder)
    held_out = [(shard, shard.rows) for shard in corpus.shards("validation")]
    parts = [
        *_parts(source.units, site, "train", corpus, corpus.training_shards(fraction), most_rows),
        *_parts(source.units, site, "validation", corpus, held_out, VALIDATION_ROWS),
    ]
    shards, too_long = [], 0
    with progress_bar(f"Reading {site} of {source.name}", len(parts)) as update:
        for shard, count in mapper(
            partial(_start, corpus, activations, site), parts, len(parts) - 1
        ):
            shards.append(shard)
            too_long += count
            update(len(shards), f"{sum(s.rows for s in shards):,} rows")
    if len({shard.file.split("-")[0] for shard in shards if shard.rows}) < 2:
        raise UserError(f"{source.name} finds nothing to read in {corpus.location}. Add more text.")
    origin: dict[str, Any] = {
        "model": source.name,
        "revision": source.model.info.get("revision"),
        "fingerprint": source.fingerprint,
        "site": site,
        "texts_past_context": too_long,
    }
    listed = [asdict(shard) for shard in shards if shard.rows]
    (activations.folder / INDEX).write_json({"source": origin, "shards": listed})
    return activations
