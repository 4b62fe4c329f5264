"""Checking an installation and a cluster before hours are spent on them."""

import platform
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

from textnets import __version__
from textnets.cluster.capacity import Capacity
from textnets.cluster.connection import connect
from textnets.cluster.placement import require_shared, require_shared_store
from textnets.cluster.remote_calls import on_every_node
from textnets.errors import RunError, UserError, redact
from textnets.io.storage import Location, PathLike, storage_root
from textnets.registry.store import Store, sqlite_file


def _versions() -> str:
    found = [f"{name} {version(name).split('+')[0]}" for name in ("ray", "torch", "pyarrow")]
    return ", ".join([f"textnets {__version__}", f"python {platform.python_version()}", *found])


def _check_node(marker: Location, versions: str) -> str:
    if _versions() != versions:
        raise UserError(
            f"It has {_versions()}, and the driver has {versions}. Install the same on both."
        )
    if not marker.is_file():
        raise UserError(
            f"It cannot see the driver's file in {marker.parent}. Use storage that all nodes share."
        )
    reply = marker.parent / f"{marker.name}-{uuid.uuid4().hex}"
    reply.write_bytes(b"")
    reply.delete()
    return "same versions; reads and writes the storage"


def _gpus() -> str:
    capacity = Capacity.of_cluster()
    if not capacity.has_gpus:
        return f"none; training will use {capacity.cpus:g} CPUs"
    now, possible = (capacity.room(1, 1, now) for now in (True, False))
    return f"{now} now, and up to {possible}"


def doctor(storage: PathLike | None) -> dict[str, Any]:
    checks: list[dict[str, Any]] = []

    def note(name: str, outcome: object) -> None:
        checks.append(
            {
                "check": name,
                "ok": not isinstance(outcome, Exception),
                "detail": redact(str(outcome)),
            }
        )

    @contextmanager
    def noting_failure(name: str) -> Iterator[None]:
        try:
            yield
        except (UserError, RunError, OSError) as error:
            note(name, error)

    versions = _versions()
    note("versions", f"{versions}, mlflow {version('mlflow')}")
    with noting_failure("registry"):
        note("registry", Store.open())
    with noting_failure("ray"), connect():
        note("GPUs", _gpus())
        with noting_failure("registry"):
            require_shared_store(sqlite_file())
        with noting_failure("storage"):
            marker = storage_root(storage) / f".doctor-{uuid.uuid4().hex}"
            require_shared(marker.parent, "The storage folder")
            marker.write_bytes(b"")
            note("storage", marker.parent)
            for node, outcome in on_every_node(lambda: _check_node(marker, versions)).items():
                note(f"node {node}", outcome)
            marker.delete()
    return {"ok": all(check["ok"] for check in checks), "checks": checks}
