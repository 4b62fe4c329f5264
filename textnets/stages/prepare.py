"""Preparing a corpus."""

import itertools
import logging
from dataclasses import dataclass
from datetime import datetime, time
from typing import Any

from textnets.cluster.routing import PREPARING, runs_here
from textnets.corpus.inputs import (
    in_memory,
    input_files,
    listed_inputs,
    plan_reading,
    published_split,
    require_modest,
    size_up_to,
)
from textnets.corpus.manifest import Corpus, claim
from textnets.corpus.preparing import Preparation, corpus_here, write_corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.splitting import BY_HASH, TEST, VALIDATION
from textnets.errors import UserError, listing
from textnets.io.dates import parse_date
from textnets.io.readers.examples import Reading
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.readers.planning import read_alike
from textnets.io.readers.tally import Tally
from textnets.io.storage import Location

logger = logging.getLogger(__name__)

MOST_NAMED = 20
Inputs = Any  # a path, several, or a table in memory


def make_corpus(readings: list[tuple[int, Reading]], job: Preparation) -> Corpus:
    """`readings` pairs each file with its published split."""
    files = [reading for _, reading in readings]
    require_modest(files)
    if runs_here(PREPARING, size_up_to(files, PREPARING.small_bytes), in_memory=in_memory(files)):
        return corpus_here(readings, job)

    from textnets.cluster.capacity import require_shared
    from textnets.cluster.connection import connect
    from textnets.cluster.prepare import ParsedOnRay

    with connect():
        require_shared(job.out, "--out")
        for location in {reading.layout.source.location for reading in files}:
            require_shared(location, "An input")
        write_corpus(ParsedOnRay(readings, job), files, job)
    return Corpus.open(job.out)


def _last_moment_to_train_on(splitting: Splitting, options: ReadOptions) -> datetime | None:
    if splitting.test_after is None:
        return None
    if options.date_column is None:
        raise UserError("--test-after needs the date of each row. Add --date-column.")
    if splitting.test_fraction or splitting.test is not None:
        raise UserError("--test-after makes the whole test split. Drop --test-fraction and --test.")
    moment = parse_date(str(splitting.test_after), "--test-after")
    is_whole_day = moment.time() == time.min
    return datetime.combine(moment, time.max) if is_whole_day else moment


def _as_trained_on(corpus: Corpus) -> Corpus:
    return corpus.pooled() if corpus.has_few_labels else corpus


@dataclass(frozen=True)
class CorpusSummary:
    corpus: str
    fingerprint: str
    rows: int
    skipped: dict[str, int]
    repeats: int
    near_copies: int  # rows that went to another split, to lie with their near copies
    without_label: int
    labels: dict[str, int]
    multi_label: bool
    splits: dict[str, int]
    suits: list[str]  # the recipes that can train on it

    @classmethod
    def of(cls, corpus: Corpus) -> "CorpusSummary":
        manifest = corpus.manifest
        trains = {
            "token-densenet": not _as_trained_on(corpus).why_no_classifier(),
            "char-lstm": corpus.rows("train") and corpus.rows("validation"),
        }
        return cls(
            str(corpus.location),
            manifest.fingerprint,
            manifest.rows,
            manifest.skipped,
            manifest.repeats,
            manifest.near_copies,
            sum(corpus.rows(split) - corpus.labelled_rows(split) for split in SPLITS),
            manifest.labels,
            corpus.multi_label,
            {split: corpus.rows(split) for split in SPLITS},
            [recipe for recipe, does in trains.items() if does],
        )


def _warn(corpus: Corpus) -> None:
    if moved := corpus.manifest.near_copies:
        logger.info("Moved %s rows to the split of their near copies.", f"{moved:,}")
    if overlap := corpus.manifest.overlap:
        logger.warning(
            "%d rows repeat a text from another split. --drop-repeats removes them.", overlap
        )
    seen = _as_trained_on(corpus).labels("train")
    if unseen := [label for label in corpus.manifest.labels if label not in seen]:
        logger.warning(
            "Training will see no text of %d class(es), so no model can predict them: %s. "
            "Add texts of these, or lower --test-fraction.",
            *(len(unseen), listing(unseen, MOST_NAMED)),
        )


def prepare(
    inputs: Inputs,
    folder: Location,
    options: ReadOptions,
    splitting: Splitting,
    overwrite: bool,
) -> Corpus:
    test_fraction = splitting.test_fraction
    if test_fraction is not None and not 0 <= test_fraction < 1:
        raise UserError(
            f"--test-fraction cannot be {test_fraction}. Give a share from 0 to below 1."
        )
    test_after = _last_moment_to_train_on(splitting, options)
    listed = listed_inputs(inputs)
    published = {
        split: listed_inputs(given, f"The {SPLITS[split]} table")
        for split, given in ((VALIDATION, splitting.validation), (TEST, splitting.test))
        if given is not None and not (isinstance(given, str) and not given)
    }
    claim(folder, overwrite, input_files(itertools.chain(listed, *published.values())))
    held_out = [
        (split, reading)
        for split, given in published.items()
        for reading in plan_reading(given, options)
    ]
    for split in dict(held_out):
        files = [reading for own, reading in held_out if own == split]
        if not any(next(Tally().examples(reading), None) for reading in files):
            raise UserError(
                f"{files[0].name} has no usable rows. Give --{SPLITS[split]} another file, or "
                "leave the option out."
            )
    if test_fraction and TEST in dict(held_out):
        raise UserError(
            "--test supplies the whole test split. Drop --test-fraction, or drop --test."
        )
    # A published split's file may also lie in the folder that is given as the input.
    claimed = {reading.name for _, reading in held_out}
    readings = [r for r in plan_reading(listed, options) if r.name not in claimed]
    is_free = options.multi_label and test_fraction is None and TEST not in dict(held_out)
    if is_free and len(readings) == 1 and (parts := published_split(readings[0])):
        logger.info("Keeping the published split. --test-fraction makes a new one.")
        readings, held_out = [parts[0]], [*held_out, (TEST, parts[1])]

    splits = dict(held_out)
    fraction = 0 if TEST in splits or test_after else test_fraction
    job = Preparation(
        folder,
        fraction,
        splitting.seed,
        splitting.drop_repeats,
        options.max_malformed,
        multi_label=options.multi_label,
        published_validation=VALIDATION in splits,
        exact_labels=options.exact_labels,
        test_after=test_after,
    )
    given_splits = [BY_HASH] * len(readings) + [split for split, _ in held_out]
    alike = read_alike([*readings, *(reading for _, reading in held_out)])
    corpus = make_corpus(list(zip(given_splits, alike, strict=True)), job)
    _warn(corpus)
    return corpus
