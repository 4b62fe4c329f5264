"""Refusing to put work where the cluster's other nodes cannot see it."""

import os
from typing import TYPE_CHECKING

from textnets.cluster.capacity import current_capacity
from textnets.errors import UserError
from textnets.io.storage import Location, job_folder

if TYPE_CHECKING:
    from textnets.registry.store import Store


def require_shared(location: Location, what: str) -> None:
    # Ray gives each node its own copy of the job's folder, at the same path.
    everywhere = [job_folder(), *os.environ.get("TEXTNETS_SHARED_FOLDERS", "").split(os.pathsep)]
    if not location.is_local or any(location.is_inside(folder) for folder in everywhere if folder):
        return
    if not current_capacity().is_one_machine:
        raise UserError(
            f"{what} is {location}, on one node's disk, and this cluster can have several nodes. "
            "Use a URI such as s3://bucket/folder, or name a folder that every node mounts in "
            "TEXTNETS_SHARED_FOLDERS."
        )


def require_shared_store(store: "Store", model_name: str | None = None) -> None:
    """The store's database, and the place where MLflow will put the files of `model_name`."""
    for variable, file in store.sqlite_files.items():
        if not current_capacity().is_one_machine:
            raise UserError(
                f"The MLflow store is a SQLite file on one node ({file}), and this cluster can "
                f"have several nodes. Set {variable} to the address of an MLflow server."
            )
    if folder := store.local_artifact_folder(model_name):
        require_shared(
            folder, "The folder for model files (see TEXTNETS_ARTIFACTS; a name keeps its first)"
        )
