"""The stages in a row: small for the demo, and full size for a cluster."""

import hashlib
import json
import logging
import uuid
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from textnets.cluster.connection import connect
from textnets.config.recipes import keys_of, load_settings
from textnets.config.spaces import Space, load_space
from textnets.corpus.inputs import find_sources, plan_reading
from textnets.corpus.manifest import MANIFEST, Corpus, is_corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import UserError
from textnets.evaluation.results import Evaluation
from textnets.features.cache import class_labels
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, storage_root
from textnets.models.kinds import kind_named
from textnets.probing.concepts import LABEL_CONCEPT, SENTIMENT, Concept, sampler_for, targets_of
from textnets.probing.documents import from_corpus
from textnets.probing.rows import ProbeRows
from textnets.records import from_json, optional
from textnets.registry.store import check_name
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunResult
from textnets.runs.workers import WorkerRequest
from textnets.runs.workspace import RunRequest
from textnets.stages.evaluate import evaluate
from textnets.stages.prepare import CorpusSummary, Splitting, prepare
from textnets.stages.probe import FINDINGS, REPORT, ProbeRequest, ProbeResult, probe
from textnets.stages.training import train, tune

logger = logging.getLogger(__name__)

DEMO_DOCUMENTS, DEMO_ATLAS_DOCUMENTS = 2000, 1500
_DEMO_DICTIONARY = {"model.size": 512, "model.max_rows": 60_000, "train.epochs": 1}
_DEMO_LANGUAGE_MODEL = {
    "model.num_units": 128,
    "train.batch_size": 32,
    "train.max_steps": 500,
}
_DEMO_SWEEP = {
    "num_samples": 4,
    "features.max_tokens": 64,
    "model.embedding_size": 32,
    "model.growth_rate": [8, 16],
    "train.max_steps": 240,
}


@dataclass(frozen=True, kw_only=True)
class PipelineResult:
    synthetic: bool | None = optional()
    corpus: CorpusSummary
    language_model: RunResult
    classifier: RunResult | None = optional()
    evaluation: Evaluation | None = optional()
    probe: ProbeResult
    dictionary: RunResult
    atlas: ProbeResult


def _concept_for(corpus: Corpus, documents: int) -> list[Concept]:
    """The first of sentiment and label that the corpus can support, if either."""
    for concept in (SENTIMENT, LABEL_CONCEPT):
        sample = from_corpus(corpus, documents, sampler_for([concept], 0))
        try:
            targets_of(concept, sample, ProbeRows.of_documents(sample))
        except UserError as reason:
            logger.info("Not probing %s. %s", concept.name, reason)
        else:
            return [concept]
    return []


def _has_classes(corpus: Corpus) -> bool:
    try:
        class_labels(corpus.pooled() if corpus.has_few_labels else corpus)
    except UserError as reason:
        logger.info("Skipping the classifier. %s", reason)
        return False
    return True


def demo(
    inputs: Sequence[PathLike], folder: Location, overwrite: bool, options: ReadOptions
) -> PipelineResult:
    claim_folder(folder, [f"corpus/{MANIFEST}", f"probe/{REPORT}", "synthetic.jsonl"], overwrite)
    if synthetic := not inputs:
        logger.warning("No files were given, so the demo makes up its reviews. They are synthetic.")
        lines = (json.dumps(review) + "\n" for review in synthetic_reviews(6000))
        (folder / "synthetic.jsonl").write_bytes("".join(lines).encode())
        inputs = [folder / "synthetic.jsonl"]
    plan_reading(inputs, options)
    data, storage, alone = folder / "corpus", storage_root(None), WorkerRequest.of(None, None)
    classifier = evaluation = None
    with connect():
        corpus = prepare(inputs, data, options, Splitting(), overwrite=True)
        space = Space.of_recipe("char-lstm", _DEMO_LANGUAGE_MODEL)
        request = RunRequest("train", "demo-lstm", space, corpus, storage)
        lm = train(request, WorkerRequest.of(2, None))
        if _has_classes(corpus):
            space = load_space("token_densenet", _DEMO_SWEEP)
            classifier = tune(RunRequest("sweep", "demo-classifier", space, corpus, storage), alone)
            evaluation = evaluate([classifier.model], data, "test", ReadOptions())
        concepts = _concept_for(corpus, DEMO_DOCUMENTS)
        probed = probe(
            ProbeRequest(
                lm.model, [data], folder / "probe", concepts, None, DEMO_DOCUMENTS, overwrite=True
            )
        )
    # Without Ray, unless the corpus is large: this stage is quicker than its workers' start.
    space = Space.of_recipe("dictionary", _DEMO_DICTIONARY | {"model.source": lm.model})
    dictionary = train(RunRequest("train", "demo-dictionary", space, corpus, storage), alone)
    atlas = probe(
        ProbeRequest(
            dictionary.model,
            [data],
            folder / "atlas",
            (),
            None,
            DEMO_ATLAS_DOCUMENTS,
            overwrite=True,
        )
    )
    return PipelineResult(
        synthetic=synthetic,
        corpus=CorpusSummary.of(corpus),
        language_model=lm,
        classifier=classifier,
        evaluation=evaluation,
        probe=probed,
        dictionary=dictionary,
        atlas=atlas,
    )


def _share_out(settings: Mapping[str, Any], spaces: Sequence[PathLike]) -> list[Space]:
    """Each space gets the keys it knows. One that neither knows goes to both, to be refused."""
    known = [keys_of(load_space(space).settings().kind) for space in spaces]
    shares = [
        {
            key: value
            for key, value in settings.items()
            if key in keys or not any(key in k for k in known)
        }
        for keys in known
    ]
    return list(map(load_space, spaces, shares))


def _stamp(inputs: Sequence[PathLike], options: ReadOptions) -> str:
    """Changes when an input, or how it is read, may have."""
    facts: list[Any] = [repr(options)]
    for source in find_sources(inputs):
        for file in {s.location: 0 for s in (source, source.labels) if s}:
            facts.append([str(file), file.usage(), file.is_file() and file.digest_of_ends()])
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _prepared(inputs: Sequence[PathLike], data: Location, options: ReadOptions) -> Corpus:
    stamp, stamp_file = _stamp(inputs, options).encode(), data.parent / "inputs.sha256"
    if not is_corpus(data):
        prepare(inputs, data, options, Splitting(), overwrite=False)
    elif stamp_file.is_file() and stamp_file.read_bytes() == stamp:
        logger.info("The corpus is already prepared.")
    else:
        logger.info("The inputs may have changed, so they are read again.")
        scratch = data.parent / f".corpus-{uuid.uuid4().hex[:8]}"
        try:
            is_same = _row_digest(
                prepare(inputs, scratch, options, Splitting(), False)
            ) == _row_digest(Corpus.open(data))
        finally:
            scratch.delete_folder()
        if not is_same:
            raise UserError(
                f"{data} was prepared from other files or columns, or the files have changed "
                "since. Choose another --out and --name."
            )
    stamp_file.write_bytes(stamp)
    return Corpus.open(data)


def _row_digest(corpus: Corpus) -> int:
    """It ignores the rows' order and split, in which corpora of different releases differ."""
    rows = (row for split in SPLITS for row in corpus.records(split))
    return sum(zlib.crc32(repr(row).encode()) for row in rows)


def _probed(model: str, data: Location, out: Location, concepts: list[Concept]) -> ProbeResult:
    if (findings := out / FINDINGS).is_file():
        with suppress(TypeError):  # An older report lacks some of today's facts, and is made again.
            earlier = from_json(ProbeResult, findings.read_json())
            if earlier.provenance.model == model:
                logger.info("%s is already probed.", model)
                return replace(earlier, report=str(out / REPORT))
    return probe(ProbeRequest(model, [data], out, concepts, overwrite=True))


def pipeline(
    inputs: Sequence[PathLike],
    folder: Location,
    name: str,
    spaces: tuple[PathLike, PathLike],
    settings: Mapping[str, Any],
    workers: WorkerRequest,
    storage: Location,
    options: ReadOptions,
) -> PipelineResult:
    """`spaces` are the language model's and the classifier's. Finished stages are skipped."""
    check_name(name)
    own = {k for k in keys_of(kind_named("dictionary")) if k.startswith("model.")} - {"model.kind"}
    for_dictionary = {k: v for k, v in settings.items() if k in (*own, "train.max_steps")}
    load_settings("dictionary", for_dictionary)
    lm_space, classifier_space = _share_out(
        {k: v for k, v in settings.items() if k not in own}, spaces
    )
    data, classifier = folder / "corpus", None
    with connect():
        corpus = _prepared(inputs, data, options)
        lm = tune(RunRequest("sweep", f"{name}-lm", lm_space, corpus, storage, True), workers)
        if _has_classes(corpus):
            request = RunRequest(
                "sweep", f"{name}-classifier", classifier_space, corpus, storage, True
            )
            classifier = tune(request, workers)
        probed = _probed(lm.model, data, folder / "probe", _concept_for(corpus, 10_000))
        earlier = RunFolder.latest(storage, f"{name}-dictionary", "train")
        resume = earlier is not None and earlier.record().values["model.source"] == lm.model
        space = Space.of_recipe("dictionary", for_dictionary | {"model.source": lm.model})
        dictionary = train(
            RunRequest("train", f"{name}-dictionary", space, corpus, storage, resume), workers
        )
        atlas = _probed(dictionary.model, data, folder / "atlas", [])
    return PipelineResult(
        corpus=CorpusSummary.of(corpus),
        language_model=lm,
        classifier=classifier,
        probe=probed,
        dictionary=dictionary,
        atlas=atlas,
    )
