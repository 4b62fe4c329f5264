"""Opening a model by any of its names. Only a registered one needs MLflow."""

from dataclasses import replace

from textnets import bundle
from textnets.corpus.learned import LEARNED_FILE
from textnets.errors import UserError
from textnets.io.storage import Location, PathLike

HUGGING_FACE = "hf:"


def open_model(reference: PathLike | bundle.Model) -> bundle.Model:
    if isinstance(reference, bundle.Model):
        return replace(reference, name=f"a {reference.kind} in memory")
    text = str(reference)
    if text.startswith(HUGGING_FACE):
        return bundle.from_hugging_face(text.removeprefix(HUGGING_FACE))
    if not text.startswith("models:/"):
        folder = Location.of(text)
        if (folder / bundle.DESCRIPTION).is_file():
            return replace(
                bundle.from_folder(folder), read_learned=(folder / LEARNED_FILE).read_bytes
            )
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
    return replace(load_version(store, version), registered=(store, version))


def open_source(name: str) -> bundle.Model:
    """Opens a model for a run to build on, without the findings that a later probe would change."""
    model = open_model(name)
    facts = replace(model.provenance, findings=(), unit_names=None)
    return replace(model, provenance=facts, registered=None)
