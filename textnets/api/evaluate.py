"""Scoring one model on labelled text, or two and their difference."""

from collections.abc import Sequence
from typing import Any

from textnets.bundle import Model
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.records import Json, to_json
from textnets.stages import evaluate as stage


def evaluate(
    model: PathLike | Model | Sequence[PathLike | Model],
    data: Any,
    split: str = "test",
    out: PathLike | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> Json:
    """Scores a model on a corpus's `split`, or on the rows of labelled files or a table.

    Rows whose text the model has learned from are left out, unless `split` is "train". With a list
    of two models, `second` has the other's scores and `comparison` the difference. `out` is a
    folder for the page and the JSON. `read_options` are those of `prepare`.
    """
    models: Sequence[Any] = model if isinstance(model, list | tuple) else [model]
    options, folder = ReadOptions(**read_options), Location.of(out) if out else None
    return to_json(stage.evaluate(models, data, split, options, folder, overwrite))
