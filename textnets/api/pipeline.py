"""The stages in a row: small for the demo, and full size for a cluster."""

import hashlib
import json
import logging
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from textnets.api.evaluate import evaluate
from textnets.api.prepare import prepare, summarise_corpus
from textnets.api.probe import FINDINGS, REPORT, probe
from textnets.api.train import train
from textnets.api.tune import tune
from textnets.cluster.connection import connect
from textnets.cluster.workers import Workers
from textnets.config.recipes import keys_of, load_settings
from textnets.config.spaces import load_space
from textnets.corpus.inputs import find_sources, plan_reading
from textnets.corpus.manifest import MANIFEST, Corpus, is_corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import UserError
from textnets.features.cache import class_labels
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, storage_root
from textnets.models.kinds import kind_named
from textnets.probing.concepts import targets_of
from textnets.probing.documents import Sampler, from_corpus
from textnets.probing.rows import Rows
from textnets.registry.store import check_name
from textnets.training.run_folder import RunFolder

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


def _concept_for(corpus: Corpus, documents: int) -> list[str]:
    """The first of sentiment and label that the corpus can support, if either."""
    for concept in ("sentiment", "label"):
        sample = from_corpus(corpus, documents, Sampler([concept], 0))
        try:
            targets_of(concept, sample, Rows.of_documents(sample))
        except UserError as reason:
            logger.info("Not probing %s. %s", concept, reason)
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
    inputs: Sequence[PathLike], out: PathLike, overwrite: bool, **read_options: Any
) -> dict[str, Any]:
    folder, synthetic = Location.of(out), not inputs
    claim_folder(folder, [f"corpus/{MANIFEST}", f"probe/{REPORT}", "synthetic.jsonl"], overwrite)
    if synthetic:
        logger.warning("No files were given, so the demo makes up its reviews. They are synthetic.")
        lines = (json.dumps(review) + "\n" for review in synthetic_reviews(6000))
        (folder / "synthetic.jsonl").write_bytes("".join(lines).encode())
        inputs = [folder / "synthetic.jsonl"]
    plan_reading(inputs, ReadOptions(**read_options))
    data = folder / "corpus"
    with connect():
        result: dict[str, Any] = {
            "synthetic": synthetic,
            "corpus": prepare(inputs, data, overwrite=True, **read_options),
        }
        corpus = Corpus.open(data)
        result["language_model"] = train(
            "char-lstm", data, "demo-lstm", settings=_DEMO_LANGUAGE_MODEL, workers=2
        )
        if _has_classes(corpus):
            result["classifier"] = tune(
                "token_densenet", data, "demo-classifier", settings=_DEMO_SWEEP
            )
            result["evaluation"] = evaluate(result["classifier"]["model"], data)
        result["probe"] = probe(
            result["language_model"]["model"],
            data,
            folder / "probe",
            concepts=_concept_for(corpus, DEMO_DOCUMENTS),
            max_documents=DEMO_DOCUMENTS,
            overwrite=True,
        )
    # Without Ray, unless the corpus is large: this stage is quicker than its workers' start.
    source = {"model.source": result["language_model"]["model"]}
    result["dictionary"] = train(
        "dictionary", data, "demo-dictionary", settings=_DEMO_DICTIONARY | source
    )
    result["atlas"] = probe(
        result["dictionary"]["model"],
        data,
        folder / "atlas",
        max_documents=DEMO_ATLAS_DOCUMENTS,
        overwrite=True,
    )
    return result


def _share_out(settings: Mapping[str, Any], spaces: Sequence[PathLike]) -> list[dict[str, Any]]:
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
    for space, share in zip(spaces, shares, strict=True):
        load_space(space, share)
    return shares


def _stamp(inputs: Sequence[PathLike], read_options: Mapping[str, Any]) -> str:
    """Changes when an input, or how it is read, may have."""
    facts: list[Any] = [sorted(read_options.items())]
    for source in find_sources(inputs):
        for file in {s.location: 0 for s in (source, source.labels) if s}:
            facts.append([str(file), file.usage(), file.is_file() and file.digest_of_ends()])
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _prepared(
    inputs: Sequence[PathLike], data: Location, read_options: Mapping[str, Any]
) -> dict[str, Any]:
    stamp, stamp_file = _stamp(inputs, read_options).encode(), data.parent / "inputs.sha256"
    if not is_corpus(data):
        prepare(inputs, data, **read_options)
    elif stamp_file.is_file() and stamp_file.read_bytes() == stamp:
        logger.info("The corpus is already prepared.")
    else:
        logger.info("The inputs may have changed, so they are read again.")
        scratch = data.parent / f".corpus-{uuid.uuid4().hex[:8]}"
        try:
            fingerprint = prepare(inputs, scratch, **read_options)["fingerprint"]
        finally:
            scratch.delete_folder()
        if fingerprint != Corpus.open(data).fingerprint:
            raise UserError(
                f"{data} was prepared from other files or columns, or the files have changed "
                "since. Choose another --out and --name."
            )
    stamp_file.write_bytes(stamp)
    return summarise_corpus(Corpus.open(data))


def _probed(model: str, data: Location, out: Location, concepts: list[str]) -> dict[str, Any]:
    findings = out / FINDINGS
    if findings.is_file() and (earlier := findings.read_json())["provenance"]["model"] == model:
        logger.info("%s is already probed.", model)
        return earlier | {"report": str(out / REPORT)}
    return probe(model, data, out, concepts=concepts, overwrite=True)


def pipeline(
    inputs: Sequence[PathLike],
    out: PathLike,
    name: str,
    spaces: tuple[PathLike, PathLike],
    settings: Mapping[str, Any],
    workers: Workers,
    gpus_per_worker: float | None,
    storage: PathLike | None,
    **read_options: Any,
) -> dict[str, Any]:
    """`spaces` are the language model's and the classifier's. Finished stages are skipped."""
    check_name(name)
    own = {key for key in keys_of(kind_named("dictionary")) if key.startswith("model.")} - {
        "model.kind"
    }
    for_dictionary = {k: v for k, v in settings.items() if k in (*own, "train.max_steps")}
    load_settings("dictionary", for_dictionary)
    shares = _share_out({k: v for k, v in settings.items() if k not in own}, spaces)
    folder = Location.of(out)
    data = folder / "corpus"
    where: dict[str, Any] = {
        "workers": workers,
        "gpus_per_worker": gpus_per_worker,
        "storage": storage,
    }
    with connect():
        result = {"corpus": _prepared(inputs, data, read_options)}
        corpus = Corpus.open(data)
        result["language_model"] = tune(
            spaces[0], data, f"{name}-lm", settings=shares[0], resume=True, **where
        )
        if _has_classes(corpus):
            result["classifier"] = tune(
                spaces[1], data, f"{name}-classifier", settings=shares[1], resume=True, **where
            )
        model = result["language_model"]["model"]
        result["probe"] = _probed(model, data, folder / "probe", _concept_for(corpus, 10_000))
        earlier = RunFolder.latest(storage_root(storage), f"{name}-dictionary", "train")
        result["dictionary"] = train(
            "dictionary",
            data,
            f"{name}-dictionary",
            settings=for_dictionary | {"model.source": model},
            resume=earlier is not None and earlier.record()["values"]["model.source"] == model,
            **where,
        )
        result["atlas"] = _probed(result["dictionary"]["model"], data, folder / "atlas", [])
    return result
