"""Preparing a corpus, and looking inside files, corpora and models."""

import itertools
import logging
import os
import re
from collections.abc import Iterable
from typing import Any

from textnets.data import corpus
from textnets.data.reading.examples import Tally, plan_reading
from textnets.data.reading.options import ReadOptions
from textnets.data.splitting import BY_HASH, TEST, VALIDATION
from textnets.errors import UserError
from textnets.storage import Location, PathLike

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.4
SAMPLE_ROWS = 5
Inputs = PathLike | Iterable[PathLike]


def as_paths(inputs: Inputs) -> list[PathLike]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike | Location) else list(inputs)
    if not paths:
        raise UserError("There is nothing to read. Give at least one file, folder or glob.")
    return paths


def summarise_corpus(opened: corpus.Corpus) -> dict[str, Any]:
    keys = ("fingerprint", "rows", "skipped", "repeats", "labels")
    return {
        "corpus": str(opened.location),
        **{key: opened.manifest[key] for key in keys},
        "splits": {split: opened.rows(split) for split in corpus.SPLITS},
    }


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
    corpus.claim(folder, overwrite)

    from textnets.cluster.connection import connect
    from textnets.cluster.placement import require_shared
    from textnets.cluster.prepare import Preparation, prepare_corpus

    with connect():
        require_shared(folder, "--out")
        for _, reading in readings + held_out:
            require_shared(reading.layout.source.location, "An input")
        job = Preparation(folder, fraction, seed, drop_repeats, options.max_malformed)
        manifest = prepare_corpus(readings + held_out, job)
    if manifest["overlap"]:
        logger.warning(
            "%d rows repeat a text from another split. --drop-repeats removes them.",
            manifest["overlap"],
        )
    return summarise_corpus(corpus.Corpus.open(folder))


def _inspect_files(paths: list[PathLike], options: ReadOptions) -> dict[str, Any]:
    tally, readings = Tally(), plan_reading(paths, options)
    examples = (example for reading in readings for example in reading.examples(tally))
    sample = [example._asdict() for example in itertools.islice(examples, SAMPLE_ROWS)]
    for _ in examples:
        pass
    tally.check(options.max_malformed)
    return {
        "rows": tally.kept.total(),
        "skipped": dict(tally.skipped),
        "labels": dict(sorted(tally.labels.items())),
        "sample": sample,
        "files": [reading.describe() for reading in readings],
    }


def inspect(targets: Inputs, **read_options: Any) -> dict[str, Any]:
    """How files are read, or what a corpus or a model holds."""
    paths = as_paths(targets)
    if len(paths) == 1 and not str(paths[0]).startswith("models:/"):
        location = Location.of(paths[0])
        if corpus.holds_shards(location):
            return summarise_corpus(corpus.Corpus.open(location))
    if len(paths) == 1 and _names_a_model(str(paths[0])):
        from textnets.api.loading import inspect_model

        return inspect_model(paths[0])
    return _inspect_files(paths, ReadOptions(**read_options))


def _names_a_model(target: str) -> bool:
    if target.startswith("models:/"):
        return True
    location = Location.of(target)
    if location.is_file() or location.is_folder():
        return (location / "weights.safetensors").is_file()
    if not re.fullmatch(r"\w[\w.-]*(@[\w-]+|/\d+)?", target):
        return False
    from textnets.registry.store import Store
    from textnets.registry.versions import model_names

    return re.split("[@/]", target)[0] in model_names(Store.open())
