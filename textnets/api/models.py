"""Managing the registry."""

import re
from typing import Any

from textnets.errors import UserError
from textnets.io.storage import Location, PathLike
from textnets.registry.store import Store, check_name
from textnets.registry.versions import list_versions, move_alias, previous_holder, resolve


def list_models(name: str | None = None) -> dict[str, Any]:
    with (store := Store.open()).explaining_failure():
        return {"models": list_versions(store, name)}


def promote(model: str, alias: str, rollback: bool) -> dict[str, Any]:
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


def register(folder: PathLike, name: str | None) -> dict[str, Any]:
    """A model's folder, or the best checkpoint in a run's or a sweep's."""
    from textnets.bundle import DESCRIPTION
    from textnets.registry.finishing import register_run
    from textnets.registry.opening import open_model
    from textnets.registry.publishing import register_alone

    location = Location.of(folder)
    if not (location / DESCRIPTION).is_file():
        if name:
            raise UserError(f"{location} is not a model's folder. A run keeps its own --name.")
        return register_run(folder)
    check_name(name := name or location.name)
    model = open_model(location).model
    registered = register_alone(Store.open(), name, model, "register")
    return registered | {"kind": model.kind, "metrics": model.info.get("metrics", {})}


def import_openai(folder: PathLike, name: str) -> dict[str, Any]:
    from textnets.bundle import Model
    from textnets.models.openai_weights import read_openai_weights
    from textnets.registry.publishing import register_alone

    check_name(name)
    weights = Location.of(folder)
    model = Model(*read_openai_weights(lambda file: (weights / file).read_bytes(), str(weights)))
    return register_alone(Store.open(), name, model, "import-openai")
