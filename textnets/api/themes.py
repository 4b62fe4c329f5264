"""What in the texts goes with the rating or with each class."""

from typing import Any

from textnets.corpus.inputs import Paths, as_paths
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.records import Json, to_json
from textnets.stages import themes as stage


def themes(
    model: PathLike,
    data: Paths,
    out: PathLike,
    *,
    by: str = "rating",
    name: str = "themes",
    max_documents: int = stage.MOST_DOCUMENTS,
    overwrite: bool = False,
    **read_options: Any,
) -> Json:
    """Finds themes `by` "rating" or "label", and writes report.html, themes.json and themes.csv.

    `model` is a dictionary, or any model with units, over which a dictionary of sentences is
    first trained and registered as `name`. `data` is a corpus, or files.
    """
    options = ReadOptions(**read_options)
    request = stage.ThemesRequest(
        model, as_paths(data), Location.of(out), by, name, max_documents, overwrite, options
    )
    return to_json(stage.themes(request))
