"""Managing the registry."""

import re

from textnets.errors import UserError
from textnets.io.storage import Location, PathLike
from textnets.records import Json, to_json
from textnets.registry.store import Store, check_name
from textnets.registry.versions import list_versions, move_alias, previous_holder, resolve


def list_models(name: str | None = None) -> Json:
    with (store := Store.open()).explaining_failure():
        return {"models": to_json(list_versions(store, name))}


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


def register(folder: PathLike, name: str | None) -> Json:
    """A model's folder, or the best checkpoint in a run's or a sweep's."""
    from textnets.bundle import DESCRIPTION
    from textnets.registry.finishing import register_folder, register_run
    from textnets.registry.opening import open_model

    location = Location.of(folder)
    if not (location / DESCRIPTION).is_file():
        if name:
            raise UserError(f"{location} is not a model's folder. A run keeps its own --name.")
        return to_json(register_run(folder))
    check_name(name := name or location.name)
    return to_json(register_folder(Store.open(), name, open_model(location)))


def import_openai(folder: PathLike, name: str) -> Json:
    from textnets.bundle import Model
    from textnets.models.lstm.openai_weights import read_openai_weights
    from textnets.registry.publishing import register_alone

    check_name(name)
    weights = Location.of(folder)
    model = Model(*read_openai_weights(lambda file: (weights / file).read_bytes(), str(weights)))
    return to_json(register_alone(Store.open(), name, model, "import-openai"))
