"""Finding, listing, fetching and promoting registered versions."""

import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mlflow.artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from textnets.corpus.learned import LEARNED_FILE
from textnets.errors import UserError, redact, suggest
from textnets.io.temporary import temporary_folder
from textnets.models.provenance import StoredFinding
from textnets.records import Json, from_json
from textnets.registry.store import Store, our_settings

if TYPE_CHECKING:
    from textnets.bundle import Model

CHAMPION = "champion"
MODEL_FOLDER = "artifacts/model"  # inside the pyfunc model
LEARNED_SUFFIX = "-texts"  # of the folder beside the pyfunc model, which a server never fetches
PROBE_TAG, NAMES_TAG = "probe.", "atlas.names"
_REFERENCE = re.compile(r"(?:models:/)?([^/@']+)(?:@([\w-]+)|/(\d+|latest))?")


def _upsert(setter: Callable[..., None], *arguments: str) -> None:
    """MLflow looks, then inserts. Of two first writers one fails, and can then update instead."""
    try:
        setter(*arguments)
    except MlflowException as error:
        if error.error_code != "BAD_REQUEST":
            raise
        setter(*arguments)


def _every_page(search: Any, *arguments: Any) -> list[Any]:
    found = list(page := search(*arguments))
    while page.token:
        found += (page := search(*arguments, page_token=page.token))
    return found


def model_names(store: Store) -> list[str]:
    return [model.name for model in _every_page(store.client.search_registered_models)]


def all_versions(store: Store, name: str) -> list[ModelVersion]:
    found = _every_page(store.client.search_model_versions, f"name = '{name}'")
    return sorted(found, key=lambda version: int(version.version))


def aliases_of(store: Store, name: str) -> dict[str, str]:
    try:
        aliases = store.client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        names = model_names(store)
        hint = suggest(name, names) if names else "Train one with `textnets train`."
        raise UserError(f"There is no model {name} in {store}. {hint}") from None
    return {alias: str(version) for alias, version in aliases.items()}


def resolve(store: Store, reference: str) -> ModelVersion:
    match = _REFERENCE.fullmatch(reference)
    if not match:
        raise UserError(
            f"{reference} is neither a model's folder nor a registered model. "
            "Write NAME, NAME@alias, NAME/3 or the path of an exported folder."
        )
    name, alias, number = match.groups()
    aliases = aliases_of(store, name)
    versions = {str(v.version): v for v in all_versions(store, name)}
    if "latest" in (alias, number) and versions:
        return list(versions.values())[-1]
    wanted = number or aliases.get(alias or CHAMPION)
    if wanted not in versions:
        known = [f"{name}@{a}" for a in aliases] + [f"{name}/{n}" for n in versions]
        missing = f"version {number}" if number else f"alias {alias or CHAMPION}"
        raise UserError(f"{name} has no {missing}. Choose from: {', '.join(known)}.")
    return store.client.get_model_version(name, wanted)


def _download(uri: str, tracking_uri: str, folder: Path) -> Path:
    with our_settings():
        return Path(
            mlflow.artifacts.download_artifacts(
                uri, dst_path=str(folder), tracking_uri=tracking_uri
            )
        )


def _fetch_learned(tracking_uri: str, source: str) -> bytes:
    with temporary_folder() as scratch:
        try:
            uri = f"{source}{LEARNED_SUFFIX}/{LEARNED_FILE}"
            return _download(uri, tracking_uri, scratch).read_bytes()
        except (MlflowException, OSError) as error:
            raise FileNotFoundError(error) from error


def load_version(store: Store, version: ModelVersion) -> "Model":
    from textnets.bundle import from_files

    with temporary_folder() as scratch:
        try:
            folder = _download(f"{version.source}/{MODEL_FOLDER}", store.uri, scratch)
        except (MlflowException, OSError) as error:
            raise UserError(
                f"{version.name}/{version.version} has no textnets model among its files "
                f"({str(error)[:200]}). If {redact(str(version.source))} has been moved, move it "
                "back. Otherwise choose a version that textnets registered."
            ) from None
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
    model = from_files(files.__getitem__, f"models:/{version.name}/{version.version}")
    names = json.loads(version.tags.get(NAMES_TAG, "null")) or model.provenance.unit_names
    model.provenance = replace(model.provenance, findings=findings_of(version), unit_names=names)
    model.read_learned = partial(_fetch_learned, store.uri, str(version.source))
    return model


@dataclass(frozen=True)
class ListedVersion:
    name: str
    version: int
    aliases: list[str]
    kind: str | None
    corpus: str | None
    metric: str | None
    parent: str | None
    score: float | None
    findings: tuple[StoredFinding, ...]


def list_versions(store: Store, name: str | None) -> list[ListedVersion]:
    rows = []
    for model in [name] if name else model_names(store):
        aliases = aliases_of(store, model)
        for version in all_versions(store, model):
            tags, number = version.tags, str(version.version)
            rows.append(
                ListedVersion(
                    model,
                    int(number),
                    [alias for alias, held in aliases.items() if held == number],
                    **{key: tags.get(key) for key in ("kind", "corpus", "metric", "parent")},
                    score=float(tags["score"]) if "score" in tags else None,
                    findings=tuple(own.without_vector() for own in findings_of(version)),
                )
            )
    return rows


def findings_of(version: ModelVersion) -> tuple[StoredFinding, ...]:
    stored = (value for key, value in sorted(version.tags.items()) if key.startswith(PROBE_TAG))
    return tuple(from_json(StoredFinding, json.loads(value)) for value in stored)


def tag_findings(store: Store, version: ModelVersion, findings: Iterable[StoredFinding]) -> None:
    for finding in findings:
        # MLflow allows few characters in a key, and a concept's name may hold any.
        key = re.sub(r"[^\w-]", "_", finding.concept, flags=re.ASCII)[:100]
        if key != finding.concept:
            key += f"-{zlib.crc32(finding.concept.encode()):08x}"
        _upsert(
            store.client.set_model_version_tag,
            version.name,
            str(version.version),
            PROBE_TAG + key,
            json.dumps(asdict(finding)),
        )


def tag_unit_names(store: Store, version: ModelVersion, names: Mapping[str, str]) -> None:
    tag = json.dumps(names, ensure_ascii=False, separators=(",", ":"))
    _upsert(store.client.set_model_version_tag, version.name, str(version.version), NAMES_TAG, tag)


def move_alias(store: Store, name: str, alias: str, number: str) -> str | None:
    """Returns the version that held the alias before, and remembers it for a rollback."""
    before = aliases_of(store, name).get(alias)
    try:
        _upsert(store.client.set_registered_model_alias, name, alias, number)
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise UserError(f"Cannot use the alias {alias}: {error.message} Choose another.") from None
    if before not in (None, number):
        _upsert(store.client.set_registered_model_tag, name, f"textnets.previous.{alias}", before)
    return before


def previous_holder(store: Store, name: str, alias: str) -> str:
    aliases_of(store, name)
    previous = store.client.get_registered_model(name).tags.get(f"textnets.previous.{alias}")
    if previous is None:
        raise UserError(
            f"{name}@{alias} has never moved, so there is nothing to roll back to. "
            f"Name a version: textnets models promote {name}/1"
        )
    return previous


def promote(model: str, alias: str, rollback: bool) -> Json:
    store = Store.open()
    names_version = re.search(r"[@/]", model.removeprefix("models:/"))
    if rollback == bool(names_version):
        raise UserError(
            "Give either a version, as in `promote NAME/3`, or `promote NAME --rollback`."
        )
    with store.explaining_failure():
        if rollback:
            model = f"{model}/{previous_holder(store, model.removeprefix('models:/'), alias)}"
        version = resolve(store, model)
        before = move_alias(store, version.name, alias, str(version.version))
    return {
        "model": f"models:/{version.name}/{version.version}",
        "alias": alias,
        "previous": before and int(before),
    }
