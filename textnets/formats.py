"""The versions of stored data, and the one place where older data is brought up to date.

Each function takes what was read from a file, refuses a newer format, and returns today's. A key
that is missing afterwards has a default in its record that means "not recorded".
"""

from collections.abc import Callable, Collection

from textnets.errors import UserError
from textnets.records import Json

CORPUS_FORMAT, MODEL_FORMAT, RUN_FORMAT, CHECKPOINT_FORMAT = 3, 4, 2, 1

PIPELINE_FORMAT = 2

SettingsOf = Callable[[str], Collection[str]]  # from a kind of model to its `model.*` names

# Older data lacks a setting that did not exist yet, or that had the value given here.
_UNWRITTEN_SETTINGS = {
    "train.local_steps": None,
    "train.metric": None,
    "train.folds": 0,
    "train.min_gain": 0.0,
    "train.multi_label": False,
    "train.parent": None,
    "train.precision": "auto",
    "train.validation_rows": None,
    "model.solver_bytes": 0,
    "model.svm_cost": 0.5,
    "model.expansion": 0,
    "model.num_layers": 1,
    "model.supervise": None,
    "model.num_classes": 2,
    "features.encoder": None,
    "features.teacher": None,
}
_LOWER_IS_BETTER = ("bits_per_byte", "loss", "bits_lost", "active_units", "dead_units")


def _version(what: str, stored: Json, newest: int) -> int:
    found = stored.get("format_version")
    if not isinstance(found, int) or found > newest:
        raise UserError(
            f"{what} has format version {found}, and this textnets reads up to {newest}. "
            "Upgrade textnets to open it."
        )
    return found


def _without(stored: Json, *keys: str) -> Json:
    return {key: value for key, value in stored.items() if key not in keys}


def upgrade_manifest(stored: Json, name: str) -> Json:
    _version(f"The corpus {name}", stored, CORPUS_FORMAT)
    options = {"multi_label": False, "published_validation": False} | stored["options"]
    return _without(stored, "format_version") | {"options": options}


def upgrade_checkpoint(stored: Json, name: str) -> Json:
    _version(f"The checkpoint {name}", stored, CHECKPOINT_FORMAT)
    return stored


def upgrade_journal(stored: Json, name: str) -> Json:
    """Format 1 had a field for each size of each stage."""
    if _version(f"The pipeline {name}", stored, PIPELINE_FORMAT) >= 2:
        return stored
    old = stored["work"]
    sizes = {
        "language model sweep": {"units": old["units"]},
        "features": {},
        "classifier sweep": {
            "rows": old["classifier_rows"],
            "fit_bytes": old["fit_bytes"],
            "validation_rows": old["validation_rows"],
            "final_passes": old["stages"].get("classifier", {}).get("share_of_corpus"),
        },
        "classifier": {},
        "test": {"rows": old["test_rows"], "peer_bytes": old["peer_bytes"]},
        "language model": {
            "units": old["units"],
            "speed": old["lm_speed"],
            "passes": old["passes"],
        },
        "probe": {"documents": old["probe_documents"]},
        "dictionary": {"rows": old["dictionary_rows"]},
        "atlas": {"documents": old["atlas_documents"]},
        "themes": {
            "documents": old["themes_documents"],
            "dictionary_rows": max(2 * old["themes_documents"], 3000),
        },
    }
    for sweep, trial_bytes in old["trial_bytes"].items():
        sizes[sweep]["trial_bytes"] = trial_bytes
    return stored | {"work": old | {"sizes": sizes}}


def upgrade_featurizer(stored: Json) -> Json:
    """The tokeniser's version was once a setting, which was not written while it was 1."""
    settings = stored["settings"]
    tokeniser = stored.get("tokeniser", settings.get("tokeniser", 1))
    return stored | {"settings": _without(settings, "tokeniser"), "tokeniser": tokeniser}


def _upgrade_settings(values: Json, settings_of: SettingsOf) -> Json:
    own = {f"model.{name}" for name in settings_of(values["model.kind"])}
    unwritten = {
        key: value
        for key, value in _UNWRITTEN_SETTINGS.items()
        if key in own
        or key.startswith("train.")
        or (key.startswith("features.") and "features.kind" in values)
    }
    return _without(unwritten | values, "features.tokeniser")


def _upgrade_provenance(info: Json) -> Json:
    """Without a parent, the corpus and the number of folds say which rows gave the score."""
    if "metric" not in info or "parent" in info:
        return info
    folds = int(info["metrics"].get("val_folds", 0))
    return info | {"validation": {"fingerprint": info["corpus"]["fingerprint"], "folds": folds}}


def upgrade_model(stored: Json, name: str, settings_of: SettingsOf) -> Json:
    if _version(f"The model {name}", stored, MODEL_FORMAT) >= 3:
        return stored | {"settings": _without(stored["settings"], "loss.guidance")}
    flat = {
        f"{section}.{key}": value
        for section, values in stored["settings"].items()
        for key, value in (values or {}).items()
    }
    settings = _upgrade_settings(flat, settings_of)
    if site := stored["pooling"]:  # A probe's classifier passed for its language model's kind.
        reader = {k.removeprefix("model."): v for k, v in settings.items() if "model." in k}
        settings = _without(settings, *(f"model.{key}" for key in reader)) | {
            "model.kind": "unit-classifier",
            "model.reader": reader,
            "model.site": site,
            "train.metric": None,
        }
    files = [f"hf.{file}" for file in stored.get("pretrained_files", ())]
    return {
        "settings": settings,
        "labels": stored["labels"],
        "network_files": files or ["weights.safetensors"],
        "info": _upgrade_provenance(stored["info"]),
    }


def upgrade_lstm_weights(stored: Json) -> Json:
    """A supervised model once had a head for steering, which its unit now does alone."""
    return {name: x for name, x in stored.items() if not name.startswith("supervised.guide_")}


def upgrade_themes(stored: Json) -> Json:
    """Older themes have no judge, and hide no words for the product."""
    return {"products": [], "judging": None} | stored


def upgrade_run(stored: Json, name: str, settings_of: SettingsOf) -> Json:
    if _version(f"The run {name}", stored, RUN_FORMAT) >= 2:
        values = _upgrade_settings(stored["values"], settings_of)
        return _without(stored, "format_version") | {"values": values}
    metric, hardware = stored["metric"], stored.get("hardware")
    if hardware:
        rejected = {"rejected_implementations": hardware["rejected_paths"]}
        hardware = _without(hardware, "rejected_paths") | rejected
    if result := stored.get("result"):
        names = {"val_accuracy": "classifier", "val_bits_saved": "dictionary"}
        task = next((names[key] for key in result["metrics"] if key in names), "language model")
        result = result | {"task": task}
    return _without(stored, "format_version", "settings") | {
        "result": result,
        "name": stored.get("name", ""),
        "status": stored.get("status") or ("finished" if result else "unknown"),
        "values": _upgrade_settings(stored["values"], settings_of),
        "metric": {"name": metric, "higher_is_better": not metric.endswith(_LOWER_IS_BETTER)},
        "hardware": hardware,
    }
