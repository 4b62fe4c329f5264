"""Registering a model as a new version."""

import json
import uuid
import warnings
from functools import partial
from importlib.metadata import version as installed
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Map, ParamSchema, ParamSpec, Schema

from textnets import bundle
from textnets.io.temporary import temporary_folder
from textnets.models.provenance import Provenance
from textnets.registry.comparison import ValidationRows, compare, promote_if_better, score_tags
from textnets.registry.shipping import shipped_package
from textnets.registry.store import Store, our_settings, tolerating
from textnets.registry.tracking import log_results
from textnets.registry.versions import (
    LEARNED_SUFFIX,
    MODEL_FOLDER,
)
from textnets.runs.record import RunResult

EXAMPLE = ["Arrived on time and works well.", "It broke after a week."]
PARAMS = ParamSchema([ParamSpec("top_k", "long", 1), ParamSpec("min_score", "double", 0.0)])


def _signature(model: bundle.Model) -> ModelSignature:
    """It names no inputs, since the model finds the texts in a list or in any table."""
    outputs = Schema([ColSpec(Map(AnyType()))])
    return ModelSignature(
        outputs=outputs, params=PARAMS if bundle.task_of(model).predict else ParamSchema([])
    )


def describe(model: bundle.Model) -> str:
    corpus, scores = model.provenance.corpus, model.provenance.metrics
    task = bundle.task_of(model)
    classes = f" of {len(model.labels)} labels" if model.labels else ""
    settings = {k: v for k, v in model.settings.flat().items() if v is not None}
    lines = [f"A {model.kind} {task.name}{classes}, made with textnets."]
    if corpus:
        lines.append(
            f"Data: {corpus.training_rows:,} training texts from {corpus.location} "
            f"(fingerprint {corpus.fingerprint})."
        )
    if scores:
        lines.append("Scores: " + ", ".join(f"{k} {v:.4f}" for k, v in scores.items()) + ".")
    lines.append("Settings: " + ", ".join(f"{k}={v}" for k, v in settings.items()) + ".")
    lines.append(f"Limits: it {task.limit}, and is untested on text unlike its data.")
    return "\n\n".join(lines)


def _save_pyfunc(model: bundle.Model, scratch: Path) -> Path:
    folder = scratch / Path(MODEL_FOLDER).name
    folder.mkdir()
    for name, content in bundle.to_files(model).items():
        (folder / name).write_bytes(content)
    # Without a build tag such as +cpu, which no index has.
    needed = ["mlflow", "numpy", "safetensors", "torch", *bundle.requirements_of(model)]
    pins = [f"{name}=={installed(name).split('+')[0]}" for name in needed]
    with warnings.catch_warnings(), our_settings():
        warnings.simplefilter("ignore")
        mlflow.pyfunc.save_model(
            scratch / "pyfunc",
            python_model=str(shipped_package() / "registry" / "served.py"),
            artifacts={"model": str(folder)},
            code_paths=[str(shipped_package())],
            input_example=EXAMPLE,
            signature=_signature(model),
            pip_requirements=pins,
        )
    return scratch / "pyfunc"


def _tags(model: bundle.Model) -> dict[str, str]:
    facts = model.provenance
    tags = {"kind": model.kind, "settings": json.dumps(model.settings.flat())}
    if facts.corpus and facts.metric:
        tags |= {"corpus": facts.corpus.fingerprint} | score_tags(model)
    if source := facts.source:
        tags |= {
            "source": "@".join(filter(None, [source.model, source.revision])),
            "site": source.site,
        }
    if facts.parent:
        tags["parent"] = facts.parent
    return tags


def _beats_majority(facts: Provenance) -> bool | None:
    validation = facts.validation
    if not (validation and validation.rows and validation.majority_accuracy):
        return None
    from textnets.evaluation.scores import accuracy_interval

    rows = validation.effective_rows or validation.rows
    return accuracy_interval(facts.metrics["val_accuracy"], rows)[0] > validation.majority_accuracy


def register(
    store: Store, name: str, model: bundle.Model, run_id: str, rows: ValidationRows = list
) -> RunResult:
    """`rows` are those that gave the model its score, in case the champion must be scored too."""
    client, path, facts = store.client, f"model-{uuid.uuid4().hex[:8]}", model.provenance
    with temporary_folder() as scratch:
        client.log_artifacts(run_id, str(_save_pyfunc(model, scratch)), path)
    if learned := bundle.learned_file(model):
        log_results(store, run_id, path + LEARNED_SUFFIX, learned, {})
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)
    source = f"{client.get_run(run_id).info.artifact_uri}/{path}"
    version = client.create_model_version(
        name, source, run_id, _tags(model), description=describe(model)
    )
    note = promote_if_better(store, version, partial(compare, store, model, rows))
    return RunResult(
        f"models:/{name}/{version.version}",
        champion=note is None,
        champion_note=note,
        run_id=run_id,
        kind=model.kind,
        task=bundle.task_of(model).name,
        corpus=facts.corpus.location if facts.corpus else None,
        test_rows=facts.corpus.test_rows if facts.corpus else None,
        metrics=facts.metrics,
        validation=facts.validation,
        beats_majority=_beats_majority(facts),
        best_step=facts.step,
    )


def register_alone(
    store: Store, name: str, model: bundle.Model, origin: str, rows: ValidationRows = list
) -> RunResult:
    """For a model that no training run made."""
    store.require_usable_for(name)
    with store.explaining_failure():
        run_id = store.client.create_run(store.experiment(name), run_name=origin).info.run_id
        store.client.set_terminated(run_id)
        return register(store, name, model, run_id, rows)
