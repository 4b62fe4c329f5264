"""What a user asks of a pipeline, and its corpus: how large that will be, and preparing it."""

import hashlib
import itertools
import logging
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from textnets.corpus.inputs import as_paths, corpus_among, find_sources, input_files, plan_reading
from textnets.corpus.manifest import Corpus, claim, is_corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.splitting import SplitRule
from textnets.errors import UserError
from textnets.io.outputs import Ledger, Outputs
from textnets.io.readers.examples import Reading, record_size
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.readers.records import raw_records
from textnets.io.readers.sources import COMPRESSION_SUFFIXES
from textnets.io.rows import Row
from textnets.io.storage import Location, PathLike
from textnets.pipeline.planner import CorpusSize, Stage
from textnets.pipeline.recipes import Recipes
from textnets.planning.speed import SAMPLE_TEXTS
from textnets.runs.folder import RunFolder
from textnets.runs.workers import WorkerRequest
from textnets.stages.prepare import prepare

logger = logging.getLogger(__name__)


SAMPLE_CHARS, MOST_SAMPLED_FILES = 2**24, 64
CORPUS, STAMP = "corpus", "inputs.sha256"
# Stored stamps name these options. A later one enters a stamp only if it is given.
STAMPED_OPTIONS = (
    *("text_column", "label_column", "rating_column", "label_from_filename", "header", "delimiter"),
    *("encoding", "max_malformed", "multi_label", "label_separator", "sheet", "exact_labels"),
    *("quotes", "known_columns", "test_fraction", "seed", "validation", "test", "drop_repeats"),
)


def _spelled(options: ReadOptions | Splitting) -> str:
    """Returns the options as text that a release with more options leaves as it is."""
    values = [(own.name, getattr(options, own.name), own.default) for own in fields(options)]
    shown = (f"{k}={x!r}" for k, x, default in values if k in STAMPED_OPTIONS or x != default)
    return f"{type(options).__name__}({', '.join(shown)})"


def _sample(reading: Reading, chars: int) -> tuple[list[Row], float]:
    """The file's first examples, and about how many times as many it holds."""
    records, size, source = [], 0, reading.layout.source
    for raw in raw_records(reading.layout):
        records.append(raw[1])
        if (size := size + record_size(raw)) > chars:
            break
    examples = [found for found in map(reading.example, records) if not isinstance(found, str)]
    if size <= chars:
        return examples, 1
    stored = "\n".join(map(str, records)).encode(errors="replace")
    if source.location.name.lower().endswith((*COMPRESSION_SUFFIXES, ".parquet", ".xlsx")):
        stored = zlib.compress(stored)
    is_listed = len(source.documents) / len(records)
    return examples, max(is_listed or source.stored_bytes() / len(stored), 1)


@dataclass(frozen=True)
class Inputs:
    paths: Sequence[PathLike]
    options: ReadOptions
    splitting: Splitting

    @property
    def all_paths(self) -> list[PathLike]:
        published = filter(None, (self.splitting.validation, self.splitting.test))
        return [*self.paths, *(path for given in published for path in as_paths(given))]

    @property
    def name(self) -> str:
        """Returns what a reader would call the data. A corpus is known by the files behind it."""
        corpus = corpus_among(self.paths)
        files = [own["file"] for own in corpus.manifest.files] if corpus else []
        first, *others = (Location.of(path).name for path in files or self.paths)
        return first + (f" and {len(others)} more file(s)" if others else "")

    def files(self) -> Iterator[Location]:
        return input_files(self.all_paths)

    def given_corpus(self) -> Corpus | None:
        if not (corpus := corpus_among(self.paths)):
            return None
        if self.splitting != Splitting() or self.options != ReadOptions():
            raise UserError(
                f"{self.paths[0]} is a prepared corpus, which keeps its columns and its split. "
                "Drop the options for those, or give the original files."
            )
        return corpus

    def survey(self) -> tuple[CorpusSize, list[str]]:
        """The size of the corpus, estimated if it is not prepared yet, and some of its texts."""
        if corpus := self.given_corpus():
            corpus.require("train")
            size = sum(shard.bytes for shard in corpus.shards("train"))
            counts = corpus.rows("train"), size, corpus.rows("test"), len(corpus.labels("train"))
            rows = list(itertools.islice(corpus.records("train"), SAMPLE_TEXTS))
            is_rated = any(row.rating is not None for row in rows)
            return CorpusSize(*counts, 0, is_rated), [row.text for row in rows]
        readings = plan_reading(self.paths, self.options)
        chosen = readings[:: -(-len(readings) // MOST_SAMPLED_FILES)]
        count, text_bytes, labels, texts = 0.0, 0.0, set[str | None](), []
        for reading in chosen:
            examples, times = _sample(reading, SAMPLE_CHARS // len(chosen))
            times *= len(readings) / len(chosen)
            count += times * len(examples)
            text_bytes += times * sum(len(example.text.encode()) for example in examples)
            labels.update(*(own.labels or () for own in examples))
            texts += [example.text for example in examples[: SAMPLE_TEXTS // len(chosen) + 1]]
        if not texts:
            raise UserError("The input has no usable rows. `textnets inspect` says why.")
        fraction = (
            0 if self.splitting.test or self.splitting.test_after else self.splitting.test_fraction
        )
        rule = SplitRule.of(round(count), fraction, bool(self.splitting.validation))
        share = 1 - rule.test - rule.validation
        training = max(round(share * count), 1), max(round(share * text_bytes), 1)
        tested = round(count * (rule.test or 0.2))
        # A file that is sorted by its labels shows only one at its start.
        has_column = any(own.roles.label or own.roles.flags for own in readings)
        classes = max(len(labels - {None}), 2 if has_column else 0)
        is_rated = any(own.roles.rating for own in readings)
        return CorpusSize(*training, tested, classes, round(text_bytes), is_rated), texts

    def _stamp(self) -> bytes:
        """Changes when an input, or how it is read, may have."""
        facts: list[Any] = [_spelled(self.options), _spelled(self.splitting)]
        for source in find_sources(self.all_paths):
            for file in {s.location: 0 for s in (source, source.labels) if s}:
                facts.append([str(file), file.usage(), file.is_file() and file.digest_of_ends()])
        return hashlib.sha256(repr(facts).encode()).hexdigest().encode()

    def _would_give(self, corpus: Corpus) -> bool:
        scratch = corpus.location.parent / f".corpus-{uuid.uuid4().hex[:8]}"
        try:
            again = prepare(self.paths, scratch, self.options, self.splitting, overwrite=False)
            if self.splitting != Splitting():
                return again.fingerprint == corpus.fingerprint
            return _row_digest(again) == _row_digest(corpus)
        finally:
            scratch.delete_folder()

    def claim_corpus(self, out: Location, overwrite: bool) -> None:
        """Refuses if a corpus is still to be prepared, and may not be written."""
        if not (self.given_corpus() or is_corpus(out / CORPUS)):
            claim(out / CORPUS, overwrite, self.files())

    def corpus(self, ledger: Ledger) -> Corpus:
        """Returns the given corpus, or else the one in the pipeline's folder, prepared if new."""
        if given := self.given_corpus():
            return given
        data, stamp, stamp_file = ledger.folder / CORPUS, self._stamp(), ledger.folder / STAMP
        if not is_corpus(data):
            prepare(self.paths, data, self.options, self.splitting, ledger.overwrite)
        elif stamp_file.is_file() and stamp_file.read_bytes() == stamp:
            logger.info("The corpus is already prepared.")
        else:
            logger.info("The inputs may have changed, so they are read again.")
            if not self._would_give(Corpus.open(data)):
                raise UserError(
                    f"{data} was prepared from other files or options, or the files have changed "
                    "since. Choose another --out and --name."
                )
        Outputs(ledger.folder, ledger).write({STAMP: stamp})
        return Corpus.open(data)


def _row_digest(corpus: Corpus) -> int:
    """It ignores the rows' order and split, in which corpora of different releases differ."""
    rows = (row for split in SPLITS for row in corpus.records(split))
    return sum(zlib.crc32(repr(row).encode()) for row in rows)


@dataclass(frozen=True)
class PipelineRequest:
    inputs: Inputs
    out: Location
    name: str
    recipes: Recipes
    workers: WorkerRequest
    storage: Location
    seconds: float | None
    themes_encoder: str | None = None
    overwrite: bool = False
    can_raise_time: bool = True  # The demo has no such option.
    is_synthetic: bool | None = None  # Only the demo says whether it made up its texts.
    lm_ending: str = "lm"

    def model_name(self, ending: str) -> str:
        return f"{self.name}-{self.lm_ending if ending == 'lm' else ending}"

    def latest_run(self, stage: Stage) -> RunFolder | None:
        assert stage.trains
        return RunFolder.latest(self.storage, self.model_name(stage.trains[1]), stage.trains[0])

    def source_of(self, stage: Stage, models: Mapping[str, str]) -> str | None:
        """Returns the model that a stage reads: "" if it reads none, None if that is not made."""
        if stage.reads_encoder and self.themes_encoder:
            return self.themes_encoder
        return models.get(stage.needs) if stage.needs else ""
