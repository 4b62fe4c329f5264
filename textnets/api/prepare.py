"""Preparing a corpus."""

import logging
from functools import partial
from typing import Any

from textnets.cluster.corpus_writing import make_corpus
from textnets.corpus.inputs import listed_inputs, plan_reading, published_split, require_apart
from textnets.corpus.manifest import Corpus, claim, is_part_of
from textnets.corpus.preparing import Preparation
from textnets.corpus.shards import SPLITS
from textnets.corpus.splitting import BY_HASH, TEST, VALIDATION
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.4
MOST_NAMED = 20
Inputs = Any  # a path, several, or a table in memory


def _as_trained_on(corpus: Corpus) -> Corpus:
    return corpus.pooled() if corpus.has_few_labels else corpus


def summarise_corpus(opened: Corpus) -> dict[str, Any]:
    keys = ("fingerprint", "rows", "skipped", "repeats", "labels")
    trains = {
        "token-densenet": not _as_trained_on(opened).why_no_classifier(),
        "char-lstm": opened.rows("train") and opened.rows("validation"),
    }
    return {
        "corpus": str(opened.location),
        **{key: opened.manifest[key] for key in keys},
        "multi_label": opened.multi_label,
        "splits": {split: opened.rows(split) for split in SPLITS},
        "suits": [recipe for recipe, does in trains.items() if does],
    }


def _warn(corpus: Corpus) -> None:
    if overlap := corpus.manifest["overlap"]:
        logger.warning(
            "%d rows repeat a text from another split. --drop-repeats removes them.", overlap
        )
    seen = _as_trained_on(corpus).labels("train")
    if unseen := [label for label in corpus.manifest["labels"] if label not in seen]:
        logger.warning(
            "Training will see no text of %d class(es), so no model can predict them: %s%s. "
            "Add texts of these, or lower --test-fraction.",
            *(len(unseen), ", ".join(map(repr, unseen[:MOST_NAMED]))),
            ", …" * (len(unseen) > MOST_NAMED),
        )


def prepare(
    inputs: Inputs,
    out: PathLike,
    *,
    test_fraction: float | None = None,
    seed: int = 0,
    validation: Inputs = None,
    test: Inputs = None,
    drop_repeats: bool = False,
    overwrite: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    """Reads files, or a pandas, Polars or Arrow table, into a split and shuffled corpus at `out`.

    `test_fraction` is 0.4, or 0 when `test` gives a published split. `read_options` are the
    command's column options: `text_column`, `label_column`, `rating_column`, `label_from_filename`,
    `multi_label`, `label_separator`, `header`, `sheet`, `delimiter`, `encoding` and
    `max_malformed`.
    """
    options, folder = ReadOptions(**read_options), Location.of(out)
    if test_fraction is not None and not 0 <= test_fraction < 1:
        raise UserError(
            f"--test-fraction cannot be {test_fraction}. Give a share from 0 to below 1."
        )
    held_out = [
        (split, reading)
        for split, given in ((VALIDATION, validation), (TEST, test))
        if given is not None and not (isinstance(given, str) and not given)
        for reading in plan_reading(listed_inputs(given, f"The {SPLITS[split]} table"), options)
    ]
    if test_fraction and TEST in dict(held_out):
        raise UserError(
            "--test supplies the whole test split. Drop --test-fraction, or drop --test."
        )
    # A published split's file may also lie in the folder that is given as the input.
    claimed = {reading.name for _, reading in held_out}
    readings = [r for r in plan_reading(listed_inputs(inputs), options) if r.name not in claimed]
    is_free = options.multi_label and test_fraction is None and TEST not in dict(held_out)
    if is_free and len(readings) == 1 and (parts := published_split(readings[0])):
        logger.info("Keeping the published split. --test-fraction makes a new one.")
        readings, held_out = [parts[0]], [*held_out, (TEST, parts[1])]
    require_apart([*readings, *(reading for _, reading in held_out)], partial(is_part_of, folder))
    claim(folder, overwrite)

    splits = dict(held_out)
    fraction = (0 if TEST in splits else TEST_FRACTION) if test_fraction is None else test_fraction
    job = Preparation(
        folder,
        fraction,
        seed,
        drop_repeats,
        options.max_malformed,
        multi_label=options.multi_label,
        published_validation=VALIDATION in splits,
    )
    corpus = make_corpus([(BY_HASH, reading) for reading in readings] + held_out, job)
    _warn(corpus)
    return summarise_corpus(corpus)
