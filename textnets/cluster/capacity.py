"""What the cluster has or can get, and refusing workers that would wait for ever."""

import logging
import re
from dataclasses import dataclass

import ray

from textnets.errors import UserError

logger = logging.getLogger(__name__)

UNLIMITED = 10**6


@dataclass(frozen=True)
class Nodes:
    cpus: float
    gpus: float
    count: int


@dataclass(frozen=True)
class WorkerSpec:
    """The workers of one run."""

    fewest: int
    most: int
    cpus: float  # for each worker
    gpus: float

    @property
    def threads(self) -> int:
        return max(round(self.cpus), 1)


@dataclass(frozen=True)
class Capacity:
    present: list[Nodes]
    possible: list[Nodes]  # with all that an autoscaler may add

    @classmethod
    def of_cluster(cls) -> "Capacity":
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        present = [Nodes(r.get("CPU", 0), r.get("GPU", 0), 1) for r in resources]
        config = ray._private.state.state.get_cluster_config()
        groups = [
            Nodes(
                g.resources.get("CPU", 0), g.resources.get("GPU", 0), g.max_count % (UNLIMITED + 1)
            )
            for g in (config.node_group_configs if config else ())
        ]
        return cls(present, groups if sum(g.count for g in groups) > len(present) else present)

    @property
    def is_one_machine(self) -> bool:
        return sum(nodes.count for nodes in self.possible) == 1

    @property
    def has_gpus(self) -> bool:
        return any(nodes.gpus and nodes.count for nodes in self.possible)

    @property
    def cpus(self) -> float:
        return sum(nodes.cpus for nodes in self.present)

    def room(self, cpus: float, gpus: float, now: bool = False) -> int:
        """How many workers of this size fit."""
        return sum(
            nodes.count
            * int(min(nodes.cpus / cpus, nodes.gpus / gpus if gpus else UNLIMITED) + 1e-6)
            for nodes in (self.present if now else self.possible)
        )

    def team(
        self, workers: tuple[int, int] | None, gpus: float | None, teams: int = 1
    ) -> WorkerSpec:
        """Sized so that as many as possible of `teams` such teams run side by side."""
        if gpus and not self.has_gpus:
            raise UserError(
                "A GPU was asked for, but this cluster has none and cannot add one. "
                "Drop --gpus-per-worker to use its CPUs, or run on a cluster with GPUs."
            )
        gpus = float(self.has_gpus) if gpus is None else gpus
        fewest, most = workers or (max(self.room(1, gpus, now=True), 1) if gpus else 1,) * 2
        cpus = 1.0
        if self.is_one_machine:
            # Workers share out the cores, and two may share one.
            share = self.cpus / (most * max(min(teams, self.cpus // most), 1))
            cpus = min(share, 1) if gpus else share // 1 or max(share, 0.5)
        team = WorkerSpec(
            fewest, most, int(cpus * 100) / 100, gpus
        )  # rounded down, so that all fit
        room = self.room(cpus, gpus)
        if room < fewest:
            raise UserError(
                f"The cluster can never hold {fewest} workers of {cpus:g} CPU and {gpus:g} GPU; "
                f"it has room for {room}. Lower --workers or --gpus-per-worker, or add nodes."
            )
        if self.room(cpus, gpus, now=True) < fewest:
            logger.info("Waiting for the autoscaler to add nodes for %d workers.", fewest)
        return team


def parse_workers(workers: int | str | tuple[int, int] | None) -> tuple[int, int] | None:
    if workers is None:
        return None
    text = ":".join(map(str, workers)) if isinstance(workers, tuple) else str(workers)
    match = re.fullmatch(r"([1-9]\d*)(?::(\d+))?", text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise UserError(f"--workers takes a number from 1 up or a range such as 2:8, not {text}.")
    return int(match[1]), int(match[2] or match[1])
