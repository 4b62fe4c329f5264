"""Finding the units of a model that carry a concept."""

from collections.abc import Iterable
from typing import Any

from textnets.corpus.inputs import Paths, as_paths
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.probing.concepts import concepts_named
from textnets.records import Json, to_json
from textnets.stages import probe as stage


def probe(
    model: PathLike,
    data: Paths,
    out: PathLike,
    *,
    concepts: str | Iterable[str] = (),
    site: str | None = None,
    max_documents: int = 10_000,
    seed: int = 0,
    register: str | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> Json:
    """Finds the units of `model` that carry each concept, and writes probe.json and report.html.

    `data` is a corpus, or files; `read_options` are those of `prepare`. With no concepts, the
    report is an atlas of every unit, with its data in atlas.json. `site` says which units; by
    default validation chooses. `register` names a classifier to make of the model and probe.
    """
    request = stage.ProbeRequest(
        model,
        as_paths(data),
        Location.of(out),
        concepts_named(concepts),
        site,
        max_documents,
        seed,
        register,
        overwrite,
        ReadOptions(**read_options),
    )
    return to_json(stage.probe(request))
