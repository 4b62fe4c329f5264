"""A source model's units for a corpus, computed once into shards that every trial shares."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from textnets import bundle
from textnets.bundle import Model, probeable_of, reopen_source, save_source
from textnets.corpus.framing import clean
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import Shard
from textnets.errors import UserError
from textnets.features.cache import INDEX, FeatureSet
from textnets.features.fitting.shards import Mapper
from textnets.features.ragged import FeatureColumns, Ragged, Shards
from textnets.features.sentences import PIECE_CHARS, sentences_of
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, cache_key, finished_folder, new_cache_folder
from textnets.models.probeable import Probeable, has_positions, read_pieces
from textnets.models.provenance import SourceFacts
from textnets.training.held_out import HeldOut

SHARD_VALUES, SHARD_TEXTS = 2**24, 2048
MOST_VALIDATION_ROWS, MOST_VALIDATION_SENTENCES = 8192, 512
DOCUMENT_CHARS, POSITION_CHARS = 8192, 2048  # the latter so that no text fills many batches
LARGEST_HALF = float(np.finfo(np.float16).max)


class Part(NamedTuple):
    """The texts that one shard of activations is made of."""

    file: str
    of: Shard
    texts: list[int]


class ActivationSet(FeatureSet):
    """A row is the trained source's units and then the untrained one's. It keeps the source."""

    def source(self, device: str = "cpu") -> bundle.Model:
        return reopen_source(self.folder, device)

    @property
    def source_facts(self) -> SourceFacts:
        return SourceFacts(**self.index["source"])

    def training_rows(self) -> Shards[FeatureColumns]:
        """Always whole and shuffled row by row, since neighbouring rows come from one text."""
        return replace(super().training_rows(), load_rows=None)

    def _load(self, shard: Shard) -> FeatureColumns:
        try:
            rows = safetensors.numpy.load((self.folder / shard.file).read_bytes())["units"]
        except (FileNotFoundError, safetensors.SafetensorError) as error:
            raise UserError(f"{self.folder} is damaged. Delete it, and start a new run.") from error
        return {"units": Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows[0].size)}


def _sampled_sentences(text: str) -> list[str]:
    """A long text gives a sample from its whole length, so that it cannot crowd out the others."""
    sentences = sentences_of(text)
    if len(text) <= DOCUMENT_CHARS:
        return sentences
    count = math.ceil(len(sentences) * DOCUMENT_CHARS / len(text))
    chosen = np.random.default_rng(len(text)).choice(len(sentences), count, replace=False)
    return [sentences[at] for at in sorted(chosen)]


class RowSource(NamedTuple):
    """How texts become a dictionary's rows."""

    site: str
    by_sentence: bool

    def pieces(self, model: Probeable, texts: Sequence[str]) -> list[str]:
        """The texts or their sentences, as the model reads them."""
        if self.by_sentence:
            return [sentence for text in texts for sentence in _sampled_sentences(text)]
        most = POSITION_CHARS if model.sites[self.site].per_position else DOCUMENT_CHARS
        return [(clean(text) if has_positions(model) else text)[:most] for text in texts]

    def read(self, model: Probeable, texts: Sequence[str]) -> np.ndarray:
        """(rows, units) in half precision."""
        site, pieces = self.site, self.pieces(model, texts)
        if model.sites[site].per_position:
            rows = [units for _, units in read_pieces(model, pieces, site)]
        else:
            rows = [model.read(pieces, (), [site]).of_documents[site]]
        units = np.concatenate([np.zeros((0, model.sites[site].width), np.float32), *rows])
        return units.clip(-LARGEST_HALF, LARGEST_HALF).astype(np.float16)

    def row_count(self, model: Probeable, text: str) -> int:
        pieces = self.pieces(model, [text])
        if not model.sites[self.site].per_position:
            return len(pieces)
        return len(model.pieces(pieces[0], self.site).positions)

    @property
    def most_validation_rows(self) -> int:
        return MOST_VALIDATION_SENTENCES if self.by_sentence else MOST_VALIDATION_ROWS


def _parts(
    units: Probeable,
    rows_of: RowSource,
    split: str,
    corpus: Corpus,
    shards: list[tuple[Shard, int]],
    most: int,
    is_wanted: Callable[[str], bool] | None = None,
) -> Iterator[Part]:
    """The split's first texts, which are a random sample, up to about `most` rows."""
    width = units.sites[rows_of.site].width
    for number, (shard, count) in enumerate(shards):
        chosen, rows = [], 0
        for at, text in enumerate(corpus.read(shard)["text"][:count].to_pylist()):
            if is_wanted is None or is_wanted(text):
                chosen.append(at)
                rows += rows_of.row_count(units, text)
            is_full = rows >= min(most, SHARD_VALUES // width) or len(chosen) == SHARD_TEXTS
            if chosen and (is_full or at == count - 1):
                yield Part(f"{split}-{number:05}-{chosen[0]:07}.safetensors", shard, chosen)
                chosen, rows, most = [], 0, most - rows
                if most <= 0:
                    return


def _start(
    corpus: Corpus, activations: ActivationSet, rows_of: RowSource, device: str
) -> Callable[[Part], tuple[Shard, int]]:
    trained = bundle.probeable_of(activations.source(device))
    models = trained, trained.untrained()

    def write(part: Part) -> tuple[Shard, int]:
        texts = corpus.read(part.of)["text"].take(part.texts).to_pylist()
        rows = np.stack([rows_of.read(model, texts) for model in models], 1)
        (activations.folder / part.file).write_bytes(safetensors.numpy.save({"units": rows}))
        read = rows_of.pieces(trained, texts)
        size = sum(len(text.encode()) for text in read)
        return Shard(part.file, len(rows), size), trained.texts_past_context(read)

    return write


def ensure_activations(
    storage: Location,
    corpus: Corpus,
    held_out: HeldOut,
    source: Model,
    rows_of: RowSource,
    most_rows: int,
    fraction: float,
    mapper: Mapper,
) -> ActivationSet:
    recipe = [
        held_out.facts.fingerprint,
        source.name,
        source.fingerprint,
        rows_of,
        most_rows,
        fraction,
        PIECE_CHARS,
    ]
    cache = storage / "activations" / cache_key(recipe)
    if cached := finished_folder(cache, INDEX):
        return ActivationSet(cached)

    activations = ActivationSet(new_cache_folder(cache))
    save_source(source, activations.folder)
    validation = [(shard, shard.rows) for shard in corpus.shards("validation")]
    parts = [
        *_parts(
            probeable_of(source),
            rows_of,
            "train",
            corpus,
            corpus.training_shards(fraction),
            most_rows,
        ),
        *_parts(
            probeable_of(source),
            rows_of,
            "validation",
            corpus,
            validation,
            rows_of.most_validation_rows,
            held_out.may_score,
        ),
    ]
    shards, too_long, site = [], 0, rows_of.site
    with progress_bar(f"Reading {site} of {source.name}", len(parts)) as update:
        for shard, count in mapper(
            partial(_start, corpus, activations, rows_of), parts, len(parts) - 1
        ):
            shards.append(shard)
            too_long += count
            update(len(shards), f"{sum(s.rows for s in shards):,} rows")
    if len({shard.file.split("-")[0] for shard in shards if shard.rows}) < 2:
        raise UserError(f"{source.name} finds nothing to read in {corpus.location}. Add more text.")
    revision = source.provenance.revision
    origin = asdict(SourceFacts(source.name, revision, source.fingerprint, site, too_long))
    listed = [asdict(shard) for shard in shards if shard.rows]
    (activations.folder / INDEX).write_json({"source": origin, "shards": listed})
    return activations
