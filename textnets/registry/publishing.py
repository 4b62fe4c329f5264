"""Registering a model as a new version, and deciding whether it becomes the champion."""

import json
import math
import uuid
import warnings
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, ColSpec, Map, Schema

from textnets import bundle
from textnets.io.temporary import temporary_folder
from textnets.models.tasks import merit
from textnets.registry.store import Store, tolerating
from textnets.registry.versions import CHAMPION, MODEL_FOLDER, aliases_of, all_versions, move_alias

PACKAGE = Path(bundle.__file__).parent
EXAMPLE = ["Arrived on time and works well.", "It broke after a week."]
# It names no inputs, since the model finds the texts in a list or in any table.
SIGNATURE = ModelSignature(outputs=Schema([ColSpec(Map(AnyType()))]))
SETTLED = "textnets.settled"  # the newest version's number when this one's bid for champion ended


def describe(model: bundle.Model) -> str:
    info, corpus = model.info, model.info.get("corpus")
    task = bundle.task_of(model)
    classes = f" of {len(model.labels)} labels" if model.labels else ""
    settings = {k: v for k, v in model._settings.flat().items() if v is not None}
    lines = [f"A {model.kind} {task.name}{classes}, made with textnets."]
    if corpus:
        lines.append(
            f"Data: {corpus['training_rows']:,} training texts from {corpus['location']} "
            f"(fingerprint {corpus['fingerprint']})."
        )
    if scores := info.get("metrics"):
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
    needed = ["mlflow", "numpy", "safetensors", "torch"]
    needed += ["transformers"] if bundle.needs_transformers(model) else []
    pins = [f"{name}=={installed(name).split('+')[0]}" for name in needed]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        mlflow.pyfunc.save_model(
            scratch / "pyfunc",
            python_model=str(PACKAGE / "registry" / "served.py"),
            artifacts={"model": str(folder)},
            code_paths=[str(PACKAGE)],
            input_example=EXAMPLE,
            signature=SIGNATURE,
            pip_requirements=pins,
        )
    return scratch / "pyfunc"


def register(store: Store, name: str, model: bundle.Model, run_id: str) -> dict[str, Any]:
    client, path = store.client, f"model-{uuid.uuid4().hex[:8]}"
    with temporary_folder() as scratch:
        client.log_artifacts(run_id, str(_save_pyfunc(model, scratch)), path)
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)
    tags = {"kind": model.kind, "settings": json.dumps(model._settings.flat())}
    if metric := model.info.get("metric"):
        score = repr(model.info["metrics"][metric])
        tags |= {"corpus": model.info["corpus"]["fingerprint"], "metric": metric, "score": score}
    if origin := model.info.get("source"):
        tags |= {
            "source": "@".join(filter(None, [origin["model"], origin["revision"]])),
            "site": origin["site"],
        }
    if parent := model.info.get("parent"):
        tags["parent"] = parent
    source = f"{client.get_run(run_id).info.artifact_uri}/{path}"
    version = client.create_model_version(name, source, run_id, tags, description=describe(model))
    stayed = promote_if_better(store, version)
    return {
        "model": f"models:/{name}/{version.version}",
        "champion": stayed is None,
        "champion_note": stayed,
    }


def register_alone(store: Store, name: str, model: bundle.Model, origin: str) -> dict[str, Any]:
    """For a model that no training run made."""
    with store.explaining_failure():
        run_id = store.client.create_run(store.experiment(name), run_name=origin).info.run_id
        store.client.set_terminated(run_id)
        return register(store, name, model, run_id) | {"run_id": run_id}


def _reason_to_keep(holder: ModelVersion, challenger: ModelVersion) -> str | None:
    held, new = holder.tags, challenger.tags
    if "score" not in held or "score" not in new:
        return "there are no scores to compare"
    if (held["corpus"], held["metric"]) != (new["corpus"], new["metric"]):
        return "it was scored on another corpus or by another metric"
    if any(held.get(key) != new.get(key) for key in ("source", "site")):
        return "it was scored on another source's units"
    metric, old, score = held["metric"], float(held["score"]), float(new["score"])
    if merit(metric, score) <= merit(metric, old):
        return f"its {metric} of {old:.4f} is at least as good as {score:.4f}"
    return None


def _out_of_the_race(versions: list[ModelVersion]) -> set[int]:
    """Those whose bid ended before any open one began. No open bid can have undone their move."""
    still_open = [int(v.version) for v in versions if "score" in v.tags and SETTLED not in v.tags]
    oldest = min(still_open, default=math.inf)
    return {int(v.version) for v in versions if SETTLED in v.tags and int(v.tags[SETTLED]) < oldest}


def promote_if_better(store: Store, version: ModelVersion) -> str | None:
    """Makes `version` the champion if it is better. Otherwise says why not, and how to overrule."""
    client, name = store.client, version.name

    def champion() -> ModelVersion | None:
        held = aliases_of(store, name).get(CHAMPION)
        return client.get_model_version(name, held) if held else None

    out = _out_of_the_race(all_versions(store, name))
    holder = champion()
    if holder is None or _reason_to_keep(holder, version) is None:
        # MLflow has no compare-and-set, so this move may undo that of a better run that is
        # finishing at the same time. Look again, among the bids that overlap.
        better: ModelVersion | None = version
        while better is not None:
            move_alias(store, name, CHAMPION, str(better.version))
            rivals = (v for v in all_versions(store, name) if int(v.version) not in out)
            better = next((v for v in rivals if _reason_to_keep(better, v) is None), None)
        holder = champion()
    newest = str(all_versions(store, name)[-1].version)
    client.set_model_version_tag(name, str(version.version), SETTLED, newest)
    if holder is None or str(holder.version) == str(version.version):
        return None
    return (
        f"The champion is still version {holder.version}: {_reason_to_keep(holder, version)}. "
        f"To promote this one anyway: textnets models promote {name}/{version.version}"
    )
