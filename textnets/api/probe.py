"""Probing a model, writing the report, and keeping the findings in the registry."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from textnets import __version__
from textnets.api.load import NamedModel, open_model
from textnets.api.prepare import Inputs, as_paths
from textnets.bundle import Model, language_model_of, probeable_of, with_linear_head
from textnets.cluster.inference import Inference
from textnets.cluster.routing import SMALL_CORPUS_BYTES, cluster_is_named
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import holds_shards
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, write_together
from textnets.probing.classifier import classifiable, fit_head
from textnets.probing.concepts import is_per_position
from textnets.probing.documents import from_corpus, from_files
from textnets.probing.report import render
from textnets.probing.study import Extractor, Study

FINDINGS, REPORT = "probe.json", "report.html"
FEW_TARGETS = 3  # are searched before actors would have started


def _provenance(opened: NamedModel, study: Study, data: str) -> dict[str, Any]:
    info = opened.model.info
    corpus, scores = info.get("corpus"), info.get("metrics", {})
    return {
        "model": opened.name,
        "kind": opened.model.kind,
        "units": next(iter(study.trained.of_documents.values())).shape[1],
        "bytes_seen": info.get("bytes_seen"),
        "validation_bits_per_byte": scores.get("val_bits_per_byte"),
        "validation_accuracy": scores.get("val_accuracy"),
        "trained_on": corpus and f"{corpus['location']} ({corpus['fingerprint']})",
        "probed_on": data,
        "documents": len(study.documents),
        "seed": study.seed,
        "textnets": __version__,
    }


def _searcher(study: Study, _device: str) -> Callable[[int], Any]:
    return lambda number: study.finding(study.targets[number])


def _extractor(model: Model) -> Extractor:
    return Extractor(probeable_of(model))


def _findings(study: Study, small: bool) -> Iterator[Any]:
    count = len(study.targets)
    if small or count <= FEW_TARGETS:
        return map(study.finding, study.targets)
    from textnets.cluster.mapping import map_on_cpus

    return map_on_cpus(partial(_searcher, study), range(count), count // 2)


def _run(opened: NamedModel, study: Study, data: str) -> tuple[dict[str, Any], str]:
    """The findings and the report."""
    batches, extracted, found = study.batches(), [], []
    size = sum(len(document.text) for document in study.documents)
    small = size <= SMALL_CORPUS_BYTES and not cluster_is_named()
    with ExitStack() as stack:
        if not small:
            from textnets.cluster.connection import connect

            stack.enter_context(connect())
        with progress_bar("Reading activations", len(batches)) as update:
            for part in Inference(opened.model, _extractor, small).over_items(batches):
                extracted.append(part)
                update(len(extracted), f"{len(study.documents):,} documents")
        study.receive(extracted)
        with progress_bar("Searching for units", len(study.targets) or 1) as update:
            for finding, exhibit in _findings(study, small):
                found.append((finding, exhibit))
                update(len(found), finding["name"])
    listed = [] if found else study.structured_units()
    result = {
        "concepts": [finding for finding, _ in found],
        "structured_units": [unit for unit, _ in listed],
        "provenance": _provenance(opened, study, data),
    }
    return result, render(result, [exhibit for _, exhibit in found or listed], study.model.sites)


def _as_tag(finding: dict[str, Any]) -> dict[str, Any]:
    held = finding["controls"].get("steering", {}).get("values", [])
    return {
        "concept": finding["name"],
        "verdict": finding["verdict"],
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
    data: Inputs,
    out: PathLike,
    *,
    concepts: str | Iterable[str] = (),
    max_documents: int = 10_000,
    seed: int = 0,
    register: str | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    """Finds the units of `model` that carry each concept, and writes probe.json and report.html.

    `data` is a corpus, or files; `read_options` are those of `prepare`. With no concepts, it lists
    the units with the most structure. `register` names a classifier to make of the model and probe.
    """
    wanted = list(dict.fromkeys([concepts] if isinstance(concepts, str) else concepts))
    for concept in wanted:
        is_per_position(concept)
    folder, paths, options = Location.of(out), as_paths(data), ReadOptions(**read_options)
    claim_folder(folder, [FINDINGS, REPORT], overwrite)
    source = ", ".join(str(Location.of(path)) for path in paths)
    if len(paths) == 1 and holds_shards(Location.of(paths[0])):
        documents = from_corpus(Corpus.open(paths[0]), max_documents, seed)
    else:
        documents = from_files(
            paths, options, max_documents, seed, text_only=not {"sentiment", "label"} & {*wanted}
        )
    opened = open_model(model)
    study = Study(probeable_of(opened.model), documents, wanted, seed)
    if register:
        from textnets.registry.publishing import register_alone
        from textnets.registry.store import Store, check_name

        check_name(register)
        language_model_of(opened.model)
        classifiable(study)
        store = Store.open()

    result, report = _run(opened, study, source)
    files = {REPORT: report.encode(), FINDINGS: json.dumps(result, indent=1).encode()}
    write_together(folder, files)
    if opened.registered:
        _keep_in_registry(opened, result, files, folder.name)
    if register:
        classifier = with_linear_head(opened.model, *fit_head(study, source))
        result["registered"] = register_alone(store, register, classifier, "probe")
    return result | {"report": str(folder / REPORT)}
