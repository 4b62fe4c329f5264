"""Predictions and embeddings for each row of the user's data."""

from typing import Any

from textnets.bundle import Model
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import PathLike
from textnets.io.tables import Texts
from textnets.records import Json
from textnets.stages import annotate
from textnets.stages.annotate import Annotated, Answering


def _as_json(result: Annotated) -> Json:
    """The rows hold the user's own values, which stay as they are."""
    return {key: value for key, value in vars(result).items() if value is not None}


def predict(
    model: PathLike | Model,
    inputs: Any = None,
    texts: Texts = (),
    out: PathLike | None = None,
    top_k: int = 1,
    overwrite: bool = False,
    *,
    min_score: float = 0,
    explain: bool = False,
    **read_options: Any,
) -> Json:
    """Labels each row of `inputs`, which are files or a table, and each of `texts`.

    The rows keep their columns, and go to the file `out` or else to `predictions`.
    """
    answering, options = Answering(top_k, min_score, explain), ReadOptions(**read_options)
    return _as_json(annotate.predict(model, inputs, texts, out, overwrite, answering, options))


def embed(
    model: PathLike | Model,
    inputs: Any = None,
    out: PathLike | None = None,
    site: str | None = None,
    overwrite: bool = False,
    *,
    texts: Texts = (),
    **read_options: Any,
) -> Json:
    """Adds an `embedding` to each row of `inputs`, which are files or a table, and to `texts`.

    The rows go to the file `out`, or else to `embeddings`.
    """
    options = ReadOptions(**read_options)
    return _as_json(annotate.embed(model, inputs, texts, out, overwrite, site, options))
