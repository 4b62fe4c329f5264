"""Probing a model, writing the report, and keeping the findings in the registry."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from textnets import __version__
from textnets.bundle import Model, byte_model_of, probeable_of
from textnets.cluster.inference import Inference, Work
from textnets.cluster.routing import SMALL_CORPUS_BYTES, cluster_is_named
from textnets.corpus.inputs import Paths, as_paths
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import holds_shards
from textnets.errors import UserError
from textnets.evaluation.pages import COMPACT_JSON
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, write_together
from textnets.models.probeable import choose_site
from textnets.models.unit_classifier import UnitClassifier
from textnets.probing.activations import Extractor, texts_for
from textnets.probing.atlas import MOST_VALUES, Atlas, summary_of
from textnets.probing.classifier import classifiable, fit_head
from textnets.probing.concepts import is_per_position
from textnets.probing.documents import Document, Sampler, from_corpus, from_files
from textnets.probing.peaks import Peaks, read_peaks
from textnets.probing.report import atlas_page, render
from textnets.probing.structure import structured_units
from textnets.probing.study import Study
from textnets.registry.opening import NamedModel, open_model

logger = logging.getLogger(__name__)

FINDINGS, REPORT, ATLAS = "probe.json", "report.html", "atlas.json"
FEW_TARGETS = 3  # are searched before actors would have started
ATLAS_BATCH = 512
Outcome = tuple[dict[str, Any], dict[str, bytes]]  # the result, and the files beside it


def _provenance(
    opened: NamedModel, units: int, documents: Sequence[Document], data: str, seed: int
) -> dict[str, Any]:
    info, model = opened.model.info, probeable_of(opened.model)
    corpus, scores = info.get("corpus"), info.get("metrics", {})
    too_long = model.texts_past_context(texts_for(model, documents))
    if too_long:
        logger.info("%d texts are past the model's context, and are read in windows.", too_long)
    return {
        "model": opened.name,
        "revision": info.get("revision"),
        "kind": opened.model.kind,
        "source": info.get("source", {}).get("model"),
        "units": units,
        "bytes_seen": info.get("bytes_seen"),
        "validation_bits_per_byte": scores.get("val_bits_per_byte"),
        "validation_accuracy": scores.get("val_accuracy"),
        "trained_on": corpus and f"{corpus['location']} ({corpus['fingerprint']})",
        "probed_on": data,
        "documents": len(documents),
        "texts_past_context": too_long,
        "seed": seed,
        "textnets": __version__,
    }


@contextmanager
def _ray_unless_small(documents: Sequence[Document]) -> Iterator[bool]:
    if sum(len(d.text) for d in documents) <= SMALL_CORPUS_BYTES and not cluster_is_named():
        yield True
        return
    from textnets.cluster.connection import connect

    with connect():
        yield False


def _read(model: Model, work: Work, batches: Sequence[Any], small: bool) -> list[Any]:
    parts = []
    with progress_bar("Reading activations", len(batches)) as update:
        for part in Inference(model, work, small).over_items(batches):
            parts.append(part)
            update(len(parts), f"{len(parts)} of {len(batches)} batches")
    return parts


def _extractor(sites: list[str], model: Model) -> Extractor:
    return Extractor(probeable_of(model), sites)


def _peak_reader(site: str, model: Model) -> Callable[[Sequence[Document]], Peaks]:
    return partial(read_peaks, probeable_of(model), site)


def _searcher(study: Study, _device: str) -> Callable[[int], Any]:
    return lambda number: study.finding(study.targets[number])


def _findings(study: Study, small: bool) -> Iterator[Any]:
    count = len(study.targets)
    if small or count <= FEW_TARGETS:
        return map(study.finding, study.targets)
    from textnets.cluster.mapping import map_on_ray

    return map_on_ray(partial(_searcher, study), range(count), count // 2)


def _search(opened: NamedModel, study: Study, data: str) -> Outcome:
    found = []
    with _ray_unless_small(study.documents) as small:
        study.receive(_read(opened.model, partial(_extractor, study.sites), study.batches(), small))
        with progress_bar("Searching for units", len(study.targets)) as update:
            for finding, exhibit in _findings(study, small):
                found.append((finding, exhibit))
                update(len(found), finding["name"])
    findings, exhibits = zip(*found, strict=True)
    width = study.model.sites[findings[0]["feature"]].width
    result = {
        "concepts": list(findings),
        "structured_units": [],
        "provenance": _provenance(opened, width, study.documents, data, study.seed),
    }
    return result, {REPORT: render(result, exhibits, study.model.sites).encode()}


def _map(
    opened: NamedModel, site: str | None, documents: list[Document], data: str, seed: int
) -> Outcome:
    model = probeable_of(opened.model)
    site = choose_site(model, site)
    width = model.sites[site].width
    documents = documents[: max(MOST_VALUES // width, 2)]
    batches = [documents[at : at + ATLAS_BATCH] for at in range(0, len(documents), ATLAS_BATCH)]
    with _ray_unless_small(documents) as small:
        peaks = Peaks.join(_read(opened.model, partial(_peak_reader, site), batches, small))
    provenance = _provenance(opened, width, documents, data, seed)
    atlas = Atlas(model, site, documents, peaks).describe() | {"provenance": provenance}
    result = {
        "concepts": [],
        "structured_units": structured_units(site, peaks.means, documents),
        "atlas": summary_of(atlas),
        "provenance": provenance,
    }
    page = atlas_page(atlas)
    # A lone surrogate, which a label or a path may hold, becomes JSON's escape for it.
    texts = {REPORT: page, ATLAS: json.dumps(atlas, **COMPACT_JSON)}
    return result, {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def _register_classifier(opened: NamedModel, study: Study, data: str, name: str) -> dict[str, Any]:
    from textnets.registry.publishing import register_alone
    from textnets.registry.store import Store

    head = fit_head(study, data)
    network = UnitClassifier(byte_model_of(opened.model), head.site, len(head.labels))
    network.fit_to(head.weights, head.validation, head.log_odds)
    classifier = Model(opened.model._settings, network, None, head.labels, head.info)
    return register_alone(Store.open(), name, classifier, "probe")


def _as_tag(finding: dict[str, Any]) -> dict[str, Any]:
    held = finding["controls"].get("steering", {}).get("values", [])
    return {
        "concept": finding["name"],
        "verdict": finding["verdict"],
        "site": finding["feature"],
        "units": finding["units"],
        "clamps": dict(zip(finding["classes"], held, strict=False)),
    }


def _keep_in_registry(
    opened: NamedModel, result: dict[str, Any], files: dict[str, bytes], folder: str
) -> None:
    from textnets.registry.tracking import log_results
    from textnets.registry.versions import tag_findings

    assert opened.registered
    store, version = opened.registered
    with store.explaining_failure(
        "The report is written. Probe again to keep the findings in the registry."
    ):
        log_results(
            store, str(version.run_id), f"probe/version-{version.version}/{folder}", files, {}
        )
        tag_findings(store, version, list(map(_as_tag, result["concepts"])))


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
) -> dict[str, Any]:
    """Finds the units of `model` that carry each concept, and writes probe.json and report.html.

    `data` is a corpus, or files; `read_options` are those of `prepare`. With no concepts, the
    report is an atlas of every unit, with its data in atlas.json. `site` says which units; by
    default validation chooses. `register` names a classifier to make of the model and probe.
    """
    wanted = list(dict.fromkeys([concepts] if isinstance(concepts, str) else concepts))
    for concept in wanted:
        is_per_position(concept)
    folder, paths, options = Location.of(out), as_paths(data), ReadOptions(**read_options)
    claim_folder(folder, [FINDINGS, REPORT], overwrite)
    source = ", ".join(str(Location.of(path)) for path in paths)
    if len(paths) == 1 and holds_shards(Location.of(paths[0])):
        documents = from_corpus(Corpus.open(paths[0]), max_documents, Sampler(wanted, seed))
    else:
        documents = from_files(paths, options, max_documents, Sampler(wanted, seed))
    if len(documents) < 2:
        raise UserError("The data has fewer than two distinct texts to probe. Give --data more.")
    opened = open_model(model)
    study = Study(probeable_of(opened.model), documents, wanted, seed, site)
    if register:
        from textnets.registry.store import Store, check_name

        check_name(register)
        byte_model_of(opened.model)
        classifiable(study)
        Store.open()

    result, files = (
        _search(opened, study, source) if wanted else _map(opened, site, documents, source, seed)
    )
    files[FINDINGS] = json.dumps(result, indent=1).encode()
    write_together(folder, files)
    if wanted and (folder / ATLAS).is_file():  # of the report that this one replaced
        (folder / ATLAS).delete()
    if opened.registered:
        _keep_in_registry(opened, result, files, folder.name)
    if register:
        result["registered"] = _register_classifier(opened, study, source, register)
    return result | {"report": str(folder / REPORT)}
