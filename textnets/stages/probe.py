"""Probing a model, writing the report, and keeping the findings in the registry."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import torch

from textnets import __version__
from textnets.bundle import (
    Model,
    as_trained,
    learned_texts,
    probeable_of,
    remember_texts,
    task_of,
    wrong_kind,
)
from textnets.cluster.inference import Inference, Work
from textnets.cluster.routing import PROBING, is_quick, runs_here
from textnets.corpus.inputs import input_files
from textnets.corpus.learned import LearnedTexts
from textnets.errors import UserError
from textnets.io.outputs import Outputs, Overwrite, has_key
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike
from textnets.models.classifiers.unit_classifier import UnitClassifier, UnitClassifierSettings
from textnets.models.probeable import choose_site
from textnets.models.provenance import LAST_SUPERVISED_SITE, SUPERVISED_SITE, StoredFinding
from textnets.models.settings import Settings
from textnets.models.tasks import NEXT_BYTE
from textnets.probing.atlas import MOST_VALUES, AtlasBuilder, AtlasSummary
from textnets.probing.classifier import classifiable, fit_head
from textnets.probing.concepts import Concept, sampler_for
from textnets.probing.documents import (
    Document,
    sample_documents,
    scoring_only_unseen,
)
from textnets.probing.peaks import Peaks, read_peaks
from textnets.probing.report import atlas_page, report_page
from textnets.probing.results import Finding, ProbeProvenance, TeacherScores, Verdict
from textnets.probing.rows import Extractor, texts_for
from textnets.probing.study import MOST_STEERED, Exhibit, Study
from textnets.records import optional, to_json
from textnets.registry.opening import open_model
from textnets.runs.record import RunResult
from textnets.runs.workers import wanted_gpus

logger = logging.getLogger(__name__)

FINDINGS, REPORT, ATLAS = FILES = ("probe.json", "report.html", "atlas.json")
SECONDS_FOR_A_TARGET = 3
ATLAS_BATCH = 512
MOST_NAMED_UNITS = 2048  # Their names must fit into one of MLflow's tags.
Files = dict[str, bytes]


@dataclass(frozen=True)
class ProbeRequest:
    model: PathLike
    data: Sequence[PathLike]
    out: Location
    concepts: Sequence[Concept] = ()
    site: str | None = None
    max_documents: int = 10_000
    seed: int = 0
    register: str | None = None
    overwrite: Overwrite = False
    options: ReadOptions = field(default_factory=ReadOptions)

    @property
    def data_name(self) -> str:
        return ", ".join(str(Location.of(path)) for path in self.data)


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    concepts: list[Finding] | None = optional()
    atlas: AtlasSummary | None = optional()
    provenance: ProbeProvenance
    registered: RunResult | None = optional()
    report: str | None = optional()


def _provenance(
    opened: Model, request: ProbeRequest, site: str, documents: Sequence[Document]
) -> ProbeProvenance:
    facts, model = opened.provenance, probeable_of(opened)
    if too_long := model.texts_past_context(texts_for(model, documents)):
        logger.info("%d texts are past the model's context, and are read in windows.", too_long)
    corpus = facts.corpus
    return ProbeProvenance(
        model=opened.name,
        revision=facts.revision,
        kind=opened.kind,
        source=facts.source.model if facts.source else None,
        units=model.sites[site].width,
        bytes_seen=facts.bytes_seen,
        validation_bits_per_byte=facts.metrics.get("val_bits_per_byte"),
        validation_accuracy=facts.metrics.get("val_accuracy"),
        trained_on=f"{corpus.location} ({corpus.fingerprint})" if corpus else None,
        probed_on=request.data_name,
        documents=len(documents),
        left_out=0,
        unknown_texts_of=(),
        texts_past_context=too_long,
        seed=request.seed,
        textnets=__version__,
    )


def _size(documents: Sequence[Document]) -> int:
    return sum(len(document.text) for document in documents)


def _read(model: Model, work: Work, batches: Sequence[Any], size: int) -> list[Any]:
    return Inference(model, work, size, PROBING).over_items("Reading activations", batches)


def _extractor(sites: list[str], model: Model) -> Extractor:
    return Extractor(probeable_of(model), sites)


def _peak_reader(site: str, model: Model) -> Callable[[Sequence[Document]], Peaks]:
    return partial(read_peaks, probeable_of(model), site)


def _searcher(study: Study, _device: str) -> Callable[[int], Any]:
    return lambda number: study.finding(study.targets[number])


def _findings_on(model: Model, study: Study, device: torch.device) -> list[tuple[Finding, Exhibit]]:
    """The study reads through the model's own network, so it moves with it."""
    model.to(device.type)
    return list(map(study.finding, study.targets))


def _findings_on_ray(model: Model, study: Study) -> Iterable[tuple[Finding, Exhibit]] | None:
    """Returns None if the search is too quick to send away."""
    from textnets.cluster.capacity import choose_workers
    from textnets.cluster.mapping import map_on_ray
    from textnets.cluster.remote_calls import side_by_side

    count = len(study.targets)
    if study.model.generator and count <= MOST_STEERED:  # Steering writes many samples.
        portable = replace(model, registered=None, read_learned=None)
        worker = choose_workers((1, 1), wanted_gpus())
        return next(side_by_side([partial(_findings_on, portable, study)], worker))
    if is_quick(count * SECONDS_FOR_A_TARGET):
        return None
    return map_on_ray(partial(_searcher, study), range(count), count // 2)


def _search(model: Model, study: Study) -> list[tuple[Finding, Exhibit]]:
    found: list[tuple[Finding, Exhibit]] = []
    size = _size(study.documents)
    with ExitStack() as stack:
        if not (is_here := runs_here(PROBING, size)):
            from textnets.cluster.connection import connect

            stack.enter_context(connect())  # Both steps share one Ray.
        study.receive(_read(model, partial(_extractor, study.sites), study.batches(), size))
        update = stack.enter_context(progress_bar("Searching for units", len(study.targets)))
        here = (study.finding(x, lambda phase: update(len(found), phase)) for x in study.targets)
        for finding, exhibit in (None if is_here else _findings_on_ray(model, study)) or here:
            found.append((finding, exhibit))
            update(len(found), finding.name)
    return found


def _supervised(model: Model | None) -> Model | None:
    """Returns the model, or the one that it reads through, if that has a supervised unit."""
    return model if not model or model.provenance.supervised else _supervised(model.source)


def _site_for(model: Model, request: ProbeRequest) -> str | None:
    taught, names = model.provenance.supervised, [concept.name for concept in request.concepts]
    return request.site or (LAST_SUPERVISED_SITE if taught and names == [taught.concept] else None)


def _with_supervision(model: Model, finding: Finding) -> Finding:
    """What a model was taught is never a discovery, in whichever of its units it is found."""
    if not (owner := _supervised(model)) or finding.verdict.is_rejection:
        return finding
    facts = owner.provenance
    assert facts.supervised
    is_taught = finding.name.partition(":")[0] == facts.supervised.concept
    if not (is_taught or finding.feature in (SUPERVISED_SITE, LAST_SUPERVISED_SITE)):
        return finding
    scores = [facts.metrics.get(f"val_teacher_{name}") for name in ("accuracy", "mcc")]
    teacher = (
        TeacherScores(*cast(list[float], scores)) if is_taught and None not in scores else None
    )
    return replace(finding, verdict=Verdict.SUPERVISED, teacher=teacher)


def _map(
    opened: Model, request: ProbeRequest, documents: list[Document]
) -> tuple[ProbeResult, Files]:
    model = probeable_of(opened)
    site = choose_site(model, request.site)
    documents = documents[: max(MOST_VALUES // model.sites[site].width, 2)]
    batches = [documents[at : at + ATLAS_BATCH] for at in range(0, len(documents), ATLAS_BATCH)]
    peaks = Peaks.join(_read(opened, partial(_peak_reader, site), batches, _size(documents)))
    provenance = _provenance(opened, request, site, documents)
    atlas = AtlasBuilder(model, site, documents, peaks).build()
    whole = to_json(atlas) | {"provenance": to_json(provenance)}
    compact = json.dumps(whole, ensure_ascii=False, separators=(",", ":"))
    # A label or a path may hold a lone surrogate, which becomes JSON's escape for it.
    files = {REPORT: atlas_page(whole), ATLAS: compact.encode(errors="backslashreplace")}
    return ProbeResult(atlas=atlas.summary(), provenance=provenance), files


def _check_registrable(model: Model, study: Study, name: str) -> None:
    from textnets.registry.store import Store, check_name

    check_name(name)
    if task_of(model) is not NEXT_BYTE:
        remedy = "Train one with `textnets train char-lstm`."
        raise wrong_kind("a language model of ours", model, remedy)
    if model.provenance.supervised:
        raise UserError(
            "--register makes a classifier of what a model found by itself, and this one was "
            "taught. Probe the untaught model, or train token-densenet on the labels."
        )
    classifiable(study)
    Store.open().require_usable_for(name)


def _register_classifier(
    reader: Model, learned: LearnedTexts, study: Study, data: str, name: str
) -> RunResult:
    from textnets.registry.publishing import register_alone
    from textnets.registry.store import Store

    head, read = fit_head(study, data), reader.settings
    own = UnitClassifierSettings(dict(vars(read.model)), head.site)
    settings = Settings(own, replace(read.train, metric=None))
    network = cast(UnitClassifier, settings.build(None, len(head.labels)))
    network.reader.load_state_dict(reader.network.state_dict())
    network.fit_to(head.weights, head.validation, head.log_odds)
    classifier = Model(settings, network, None, head.labels, head.provenance)
    remember_texts(classifier, LearnedTexts.union([learned, head.learned]))
    return register_alone(Store.open(), name, classifier, "probe", lambda: head.validation_rows)


def _stored(finding: Finding, exhibit: Exhibit) -> StoredFinding:
    held = finding.controls.steering.values if finding.controls.steering else []
    clamps = dict(zip(finding.classes, held, strict=False))
    return StoredFinding(
        finding.name,
        finding.verdict,
        finding.units,
        clamps,
        finding.feature,
        exhibit.direction,
        finding.best_unit.rule.sign,
        finding.best_unit.rule.threshold,
        finding.classes,
    )


def _holds_atlas(folder: Location) -> bool:
    """Returns whether the atlas.json in the folder, if any, belongs to an earlier probe there."""
    return has_key(folder / FINDINGS, "atlas")


def _publish(
    opened: Model,
    result: ProbeResult,
    files: Files,
    outputs: Outputs,
    stored: Iterable[StoredFinding],
) -> None:
    files[FINDINGS] = json.dumps(to_json(result), indent=1).encode()
    outputs.write(files, obsolete=[ATLAS] if _holds_atlas(outputs.folder) else [])
    if not opened.registered:
        return
    from textnets.registry.tracking import log_results
    from textnets.registry.versions import tag_findings, tag_unit_names

    store, version = opened.registered
    remedy = "The report is written. Probe again to keep the findings in the registry."
    with store.explaining_failure(remedy):
        path = f"probe/version-{version.version}/{outputs.folder.name}"
        log_results(store, str(version.run_id), path, files, {})
        tag_findings(store, version, stored)
        if ATLAS in files and getattr(
            opened.network, "has_units", False
        ):  # for `predict --explain`
            units = json.loads(files[ATLAS])["units"][:MOST_NAMED_UNITS]
            tag_unit_names(
                store, version, {x["unit"]: ", ".join(x["name"]) for x in units if x["name"]}
            )


def probe(request: ProbeRequest) -> ProbeResult:
    names = [FINDINGS, REPORT] if request.concepts and not _holds_atlas(request.out) else FILES
    outputs = Outputs.claim(request.out, names, request.overwrite, input_files(request.data))
    sampler, report = sampler_for(request.concepts, request.seed), str(request.out / REPORT)
    opened = open_model(request.model)
    options = as_trained(request.options, opened)
    documents = sample_documents(request.data, options, request.max_documents, sampler)
    model, learned, left_out = probeable_of(opened), LearnedTexts(), 0
    if request.concepts:
        learned = learned_texts(opened)
        documents, left_out = scoring_only_unseen(documents, learned, sampler)
    study = Study(model, documents, request.concepts, request.seed, _site_for(opened, request))
    if request.register:
        _check_registrable(opened, study, request.register)
    found: list[tuple[Finding, Exhibit]] = []
    if request.concepts:
        found = [(_with_supervision(opened, x), shown) for x, shown in _search(opened, study)]
        provenance = _provenance(opened, request, found[0][0].feature, documents)
        provenance = replace(provenance, left_out=left_out, unknown_texts_of=learned.unknown)
        result = ProbeResult(concepts=[finding for finding, _ in found], provenance=provenance)
        files = {REPORT: report_page(found, provenance, model.sites)}
    else:
        result, files = _map(opened, request, documents)
    _publish(opened, result, files, outputs, itertools.starmap(_stored, found))
    if name := request.register:
        registered = _register_classifier(opened, learned, study, request.data_name, name)
        result = replace(result, registered=registered)
    return replace(result, report=report)
