"""The cluster's nodes: getting them from the autoscaler, and checking what they can all see."""

import logging
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
import yaml
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from textnets.cluster.connection import LAUNCHER_CONFIG, own_error
from textnets.cluster.routing import named_address
from textnets.errors import UserError
from textnets.io.storage import Location, job_folder
from textnets.runs.workers import (
    GPU_NODE_LABEL,
    GPUS_VARIABLE,
    Capacity,
    Node,
    WorkerSpec,
    number_from_environment,
)

logger = logging.getLogger(__name__)


WAIT_SECONDS = 1200  # a cloud node may take ten minutes to boot and install torch
SECONDS_BETWEEN_REMINDERS = 60
_most_gpus = ContextVar("most_gpus", default=math.inf)
if TYPE_CHECKING:
    from textnets.registry.store import Store


def _launched_by_autoscaler() -> bool:
    """`ray up` leaves its config on the head. It and KubeRay give each node an instance id."""
    file = Path.home() / LAUNCHER_CONFIG
    config = yaml.safe_load(file.read_bytes()) if file.is_file() else {}
    return bool(config.get("max_workers", os.environ.get("RAY_CLOUD_INSTANCE_ID")))


def on_this_node() -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


@cache
def _autoscales(_cluster_address: str) -> bool:
    # In a task, which has the node's environment even where the driver has a shell's.
    ask = ray.remote(_launched_by_autoscaler)
    return ray.get(ask.options(num_cpus=0, scheduling_strategy=on_this_node()).remote())


@contextmanager
def holding_at_most(gpus: float) -> Iterator[None]:
    """No run, sweep or pool that starts in this block grows beyond that many GPUs."""
    token = _most_gpus.set(gpus)
    try:
        yield
    finally:
        _most_gpus.reset(token)


def _node(described: Mapping[str, Any]) -> Node:
    resources, is_for_gpus = (
        described["Resources"],
        described["Labels"].get(GPU_NODE_LABEL) == "true",
    )
    return Node(resources.get("CPU", 0), resources.get("GPU", 0), is_for_gpus)


def current_capacity() -> Capacity:
    stated = number_from_environment("TEXTNETS_AUTOSCALING")
    return Capacity(
        [_node(node) for node in ray.nodes() if node["Alive"]],
        _autoscales(ray.get_runtime_context().gcs_address) if stated is None else stated > 0,
        _most_gpus.get(),
    )


def choose_workers(counts: tuple[int, int] | None, gpus: float | None, runs: int = 1) -> WorkerSpec:
    """Refuses at once what a cluster that cannot grow has no room for."""
    capacity = current_capacity()
    spec = capacity.spec(counts, gpus, runs)
    if gpus is None and not spec.gpus and capacity.autoscales:
        logger.warning(
            "This will use CPUs: no node has a GPU now, and none was asked for. To have the "
            "autoscaler add GPU nodes, pass --gpus-per-worker 1 or set %s=1.",
            GPUS_VARIABLE,
        )
    _refuse_if_hopeless(spec, capacity)
    if spec.gpus and not counts and not capacity.gpus:
        wait_for_nodes(spec)  # A node is paid for as a whole, so all its GPUs get a worker.
        return current_capacity().spec(None, spec.gpus, runs)
    return spec


def _refuse_if_hopeless(spec: WorkerSpec, capacity: Capacity) -> None:
    if not (capacity.autoscales or named_address()) and (shortfall := capacity.shortfall(spec)):
        raise UserError(
            f"Cannot run {spec}: {shortfall}. Lower --workers or --gpus-per-worker (0 uses CPUs), "
            "or run on a larger cluster."
        )


class NodeWatch:
    """Asked again and again, it says what is being waited for, and in the end gives up."""

    def __init__(self, spec: WorkerSpec) -> None:
        stated = number_from_environment("TEXTNETS_WAIT_SECONDS")
        self.spec, self.patience = spec, WAIT_SECONDS if stated is None else stated
        self._since: float | None = None
        self._reminders = 0

    def has_room(self) -> bool:
        capacity, now = current_capacity(), time.monotonic()
        if (shortfall := capacity.shortfall(self.spec)) is None:
            if self._since is not None:
                logger.info("There is room for %s after %.0f s.", self.spec, now - self._since)
            self._since, self._reminders = None, 0
            return True
        _refuse_if_hopeless(self.spec, capacity)
        self._since = self._since or now
        waited = now - self._since
        if waited >= self.patience:
            raise UserError(
                f"Gave up after waiting {waited:.0f} s for {self.spec}: {shortfall}. Lower "
                "--workers or --gpus-per-worker, raise the cluster's max_workers, or wait longer "
                "with TEXTNETS_WAIT_SECONDS. `ray status` shows what the autoscaler tried."
            )
        if waited >= self._reminders * SECONDS_BETWEEN_REMINDERS:
            self._reminders += 1
            logger.info(
                "Waiting up to %.0f s for nodes for %s: %s.",
                *(self.patience - waited, self.spec, shortfall),
            )
        return False


def wait_for_nodes(spec: WorkerSpec) -> None:
    watch = NodeWatch(spec)
    if watch.has_room():
        return
    # The autoscaler adds nodes for a pending group, and the group dies with this job.
    request = placement_group(
        [spec.resources] * spec.fewest, bundle_label_selector=[spec.node_selector] * spec.fewest
    )
    try:
        while not watch.has_room():
            time.sleep(0.5)
    finally:
        remove_placement_group(request)


def wait_for_workers(spec: WorkerSpec) -> None:
    """Also makes sure that their GPUs work. Ray would hand them a CPU without a word."""
    wait_for_nodes(spec)
    if spec.gpus:
        from textnets.kernels.devices import require_cuda

        check = ray.remote(require_cuda).options(num_cpus=0, num_gpus=spec.resources["GPU"])
        try:
            ray.get(check.remote())
        except ray.exceptions.RayTaskError as error:
            raise own_error(error) from None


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
