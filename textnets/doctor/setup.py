"""Checks of versions, the registry, the GPUs that Ray sees, and storage from every node."""

import platform
import uuid
from contextlib import AbstractContextManager
from importlib.metadata import version

from textnets import __version__
from textnets.cluster.capacity import current_capacity, require_shared, require_shared_store
from textnets.cluster.connection import connect
from textnets.cluster.remote_calls import on_every_node
from textnets.doctor.checklist import Checklist
from textnets.errors import RunError, UserError
from textnets.io.storage import Location, PathLike, storage_root
from textnets.kernels.compiled.library import uses_amx, why_not_compiled
from textnets.kernels.precision import cpu_has_amx
from textnets.registry.store import Store
from textnets.runs.workers import GPUS_VARIABLE, wanted_gpus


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
    capacity, wanted = current_capacity(), wanted_gpus()
    if capacity.gpus:
        return f"{capacity.gpus:g} now; `textnets doctor --gpu` tests one"
    if not wanted:
        hint = f", unless {GPUS_VARIABLE} asks for GPU nodes" if capacity.autoscales else ""
        return f"none now; training will use CPUs{hint}"
    if not capacity.autoscales:
        raise UserError(f"none, but {GPUS_VARIABLE} asks for them. Set it to 0, or add a GPU node.")
    return "none now; training will ask the autoscaler, and so does `textnets doctor --gpu`"


def _cpu_kernels() -> str:
    if reason := why_not_compiled():
        return f"portable, and slower. For the C ones, install gcc or set CC. ({reason})"
    if cpu_has_amx() and not uses_amx():
        return "portable in bf16, and slower. For the ones on AMX, install gcc 11 or later."
    return "compiled for this processor"


def check_setup(storage: PathLike | None) -> Checklist:
    found, versions = Checklist(), _versions()

    def noting_failure(name: str) -> AbstractContextManager[None]:
        return found.noting_failure(name, UserError, RunError, OSError)

    found.note("versions", f"{versions}, mlflow {version('mlflow')}")
    found.note("CPU kernels", _cpu_kernels())
    store = None
    with noting_failure("registry"):
        store = Store.open()
        store.require_aliases()
        found.note("registry", store)
    with noting_failure("ray"), connect():
        with noting_failure("GPUs"):
            found.note("GPUs", _gpus())
        if store:
            with noting_failure("registry"):
                require_shared_store(store)
        with noting_failure("storage"):
            marker = storage_root(storage) / f".doctor-{uuid.uuid4().hex}"
            require_shared(marker.parent, "The storage folder")
            marker.write_bytes(b"")
            found.note("storage", marker.parent)
            for node, outcome in on_every_node(lambda: _check_node(marker, versions)).items():
                found.note(f"node {node}", outcome)
            marker.delete()
    return found
