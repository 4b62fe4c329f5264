"""Preparing a corpus."""

import logging
import os
from collections.abc import Iterable
from typing import Any

from textnets.cluster.routing import SMALL_CORPUS_BYTES, cluster_is_named
from textnets.corpus.inputs import plan_reading, size_up_to
from textnets.corpus.manifest import Corpus, claim
from textnets.corpus.preparing import ParsedHere, Preparation, write_corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.splitting import BY_HASH, TEST, VALIDATION
from textnets.errors import UserError
from textnets.io.readers.examples import Reading
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.4
Inputs = PathLike | Iterable[PathLike]


def as_paths(inputs: Inputs) -> list[PathLike]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike | Location) else list(inputs)
    if not paths:
        raise UserError("There is nothing to read. Give at least one file, folder or glob.")
    return paths


def summarise_corpus(opened: Corpus) -> dict[str, Any]:
    keys = ("fingerprint", "rows", "skipped", "repeats", "labels")
    return {
        "corpus": str(opened.location),
        **{key: opened.manifest[key] for key in keys},
        "splits": {split: opened.rows(split) for split in SPLITS},
    }


def _write(readings: list[tuple[int, Reading]], job: Preparation) -> dict[str, Any]:
    """`readings` pairs each file with its published split."""
    files = [reading for _, reading in readings]
    if not cluster_is_named() and size_up_to(files, SMALL_CORPUS_BYTES) <= SMALL_CORPUS_BYTES:
        return write_corpus(ParsedHere(readings, job), files, job)

    from textnets.cluster.connection import connect
    from textnets.cluster.placement import require_shared
    from textnets.cluster.prepare import ParsedOnRay

    with connect():
        require_shared(job.out, "--out")
        for location in {reading.layout.source.location for reading in files}:
            require_shared(location, "An input")
        return write_corpus(ParsedOnRay(readings, job), files, job)


def prepare(
    inputs: Inputs,
    out: PathLike,
    *,
    test_fraction: float | None = None,
    seed: int = 0,
    validation: PathLike | None = None,
    test: PathLike | None = None,
    drop_repeats: bool = False,
    overwrite: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    """Reads files into a split and shuffled corpus at `out`.

    `test_fraction` is 0.4, or 0 when `test` gives a published split. `read_options` are the
    command's column options: `text_column`, `label_column`, `rating_column`, `label_from_filename`,
    `header`, `delimiter`, `encoding` and `max_malformed`.
    """
    if test and test_fraction:
        raise UserError(
            "--test supplies the whole test split. Drop --test-fraction, or drop --test."
        )
    fraction = (0 if test else TEST_FRACTION) if test_fraction is None else test_fraction
    if not 0 <= fraction < 1:
        raise UserError(f"--test-fraction cannot be {fraction}. Give a share from 0 to below 1.")
    options, folder = ReadOptions(**read_options), Location.of(out)
    held_out = [
        (split, reading)
        for split, path in ((VALIDATION, validation), (TEST, test))
        for reading in (plan_reading([path], options) if path else ())
    ]
    # A published split's file may also lie in the folder that is given as the input.
    claimed = {reading.name for _, reading in held_out}
    readings = [
        (BY_HASH, r) for r in plan_reading(as_paths(inputs), options) if r.name not in claimed
    ]
    claim(folder, overwrite)

    job = Preparation(folder, fraction, seed, drop_repeats, options.max_malformed)
    manifest = _write(readings + held_out, job)
    if manifest["overlap"]:
        logger.warning(
            "%d rows repeat a text from another split. --drop-repeats removes them.",
            manifest["overlap"],
        )
    return summarise_corpus(Corpus.open(folder))
