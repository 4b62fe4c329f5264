"""Opening a model by any of its names. Only a registered one needs MLflow."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from textnets import bundle
from textnets.corpus.learned import LEARNED_FILE
from textnets.errors import UserError
from textnets.io.storage import Location, PathLike
from textnets.training.source_model import SourceModel

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from textnets.registry.store import Store

HUGGING_FACE = "hf:"


@dataclass(frozen=True)
class NamedModel:
    model: bundle.Model
    name: str
    registered: "tuple[Store, ModelVersion] | None" = None


def open_model(reference: PathLike | bundle.Model) -> NamedModel:
    if isinstance(reference, bundle.Model):
        return NamedModel(reference, f"a {reference.kind} in memory")
    text = str(reference)
    if text.startswith(HUGGING_FACE):
        return NamedModel(bundle.from_hugging_face(text.removeprefix(HUGGING_FACE)), text)
    if not text.startswith("models:/"):
        folder = Location.of(text)
        if (folder / bundle.DESCRIPTION).is_file():
            model = bundle.from_files(lambda name: (folder / name).read_bytes(), str(folder))
            model._read_learned = (folder / LEARNED_FILE).read_bytes
            return NamedModel(model, str(folder))
        if not folder.is_local or text.startswith((".", "/", "~")):
            raise UserError(
                f"{folder} has no {bundle.DESCRIPTION}, so it is not a model. "
                "Give a registered name, or a folder from `textnets models export`."
            )

    from textnets.registry.store import Store
    from textnets.registry.versions import load_version, resolve

    store = Store.open()
    with store.explaining_failure():
        version = resolve(store, text)
    name = f"models:/{version.name}/{version.version}"
    return NamedModel(load_version(store, version), name, (store, version))


def open_source(name: str) -> SourceModel:
    """For a run to build on. Findings are left out, because a later probe would change them."""
    opened = open_model(name)
    opened.model._provenance = replace(opened.model._provenance, findings=())
    return SourceModel(opened.name, opened.model)
