"""Looking inside files, corpora and models."""

import itertools
import re
from collections import Counter

from textnets.corpus.inputs import Paths, as_paths, corpus_among, plan_reading
from textnets.io.labels import commonest_spellings
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.tally import Tally
from textnets.io.rows import Row
from textnets.io.storage import Location, PathLike
from textnets.records import Json, to_json
from textnets.stages.prepare import CorpusSummary

SAMPLE_ROWS = 5
MODEL_SCHEMES = ("models:/", "hf:")


def _inspect_model(reference: PathLike) -> Json:
    from textnets.bundle import probeable_of
    from textnets.registry.opening import open_model

    opened = open_model(reference)
    model, kind = opened, opened.settings.kind
    return {
        "model": opened.name,
        "kind": model.kind,
        "parameters": sum(parameter.numel() for parameter in model.network.parameters()),
        "classes": model.labels,
        "settings": model.settings.flat() if kind.trainable else {},
        "sites": [
            {
                "site": name,
                "units": site.width,
                "per": "position" if site.per_position else "document",
                "description": site.description,
            }
            for name, site in (probeable_of(model).sites if kind.probeable else {}).items()
        ],
    } | model.info


def _shown(row: Row) -> Json:
    always = ("text", "label", "rating")
    fields = row._asdict() | {"date": row.date and row.date.isoformat()}
    return {key: x for key, x in fields.items() if key in always or x is not None}


def _inspect_files(paths: list[PathLike], options: ReadOptions) -> Json:
    tally, readings = Tally(), plan_reading(paths, options)
    examples = (example for reading in readings for example in tally.examples(reading))
    sample = list(map(_shown, itertools.islice(examples, SAMPLE_ROWS)))
    for _ in examples:
        pass
    tally.check(readings, options.max_malformed)
    spellings, labels = (
        {} if options.exact_labels else commonest_spellings(tally.labels),
        Counter[str](),
    )
    for label, count in tally.labels.items():
        labels[spellings.get(label, label)] += count
    return {
        "rows": tally.kept.total(),
        "skipped": dict(tally.skipped),
        "without_label": tally.unlabelled.total(),
        "without_rating": tally.without_rating(readings),
        "without_date": tally.without_date(readings),
        "labels": dict(sorted(labels.items())),
        "sample": sample,
        "files": [reading.describe() for reading in readings],
    }


def inspect(targets: Paths, options: ReadOptions) -> Json:
    paths = as_paths(targets)
    if not str(paths[0]).startswith(MODEL_SCHEMES) and (corpus := corpus_among(paths)):
        return to_json(CorpusSummary.of(corpus))
    if len(paths) == 1 and _names_a_model(str(paths[0])):
        return _inspect_model(paths[0])
    return _inspect_files(paths, options)


def _names_a_model(target: str) -> bool:
    if target.startswith(MODEL_SCHEMES):
        return True
    location = Location.of(target)
    if location.is_file() or location.is_folder():
        return any(
            (location / name).is_file() for name in ("weights.safetensors", "hf.config.json")
        )
    if not re.fullmatch(r"\w[\w.-]*(@[\w-]+|/\d+)?", target):
        return False
    from textnets.registry.store import Store
    from textnets.registry.versions import model_names

    return re.split("[@/]", target)[0] in model_names(Store.open())
