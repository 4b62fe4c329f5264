"""Preparing a corpus."""

from datetime import date
from typing import Any

from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.records import Json, to_json
from textnets.stages import prepare as stage
from textnets.stages.prepare import CorpusSummary, Inputs, Splitting


def prepare(
    inputs: Inputs,
    out: PathLike,
    *,
    test_fraction: float | None = None,
    seed: int = 0,
    validation: Inputs = None,
    test: Inputs = None,
    test_after: str | date | None = None,
    drop_repeats: bool = False,
    overwrite: bool = False,
    **read_options: Any,
) -> Json:
    """Reads files, or a pandas, Polars or Arrow table, into a split and shuffled corpus at `out`.

    `test_fraction` is 0.4, or 0 when `test` gives a published split. `read_options` are the
    command's column options: `text_column`, `label_column`, `rating_column`, `rating_scale`,
    `group_column`, `date_column`, `keep_column`, `label_from_filename`,
    `multi_label`, `label_separator`, `header`, `sheet`, `delimiter`, `encoding` and
    `max_malformed`.
    """
    splitting = Splitting(test_fraction, seed, validation, test, drop_repeats, test_after)
    options = ReadOptions(**read_options)
    return to_json(
        CorpusSummary.of(stage.prepare(inputs, Location.of(out), options, splitting, overwrite))
    )
