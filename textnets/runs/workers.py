"""The workers that a user asks for, and how many of them fit on given nodes."""

import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from textnets.errors import UserError

if TYPE_CHECKING:
    from textnets.models.kinds import Kind

logger = logging.getLogger(__name__)

Workers = int | str | tuple[int, int] | None
GPUS_VARIABLE = "TEXTNETS_GPUS_PER_WORKER"
GPU_NODE_LABEL = "textnets-gpus"  # A node on which it is "true" takes no work that needs no GPU.
OFF_GPU_NODES = {GPU_NODE_LABEL: "!true"}
_ROUNDING = 1e-6


def _counted(count: float, noun: str) -> str:
    return f"{count:g} {noun}" if count == 1 else f"{count:g} {noun}s"


def _most_threads() -> float:
    """Not from OMP_NUM_THREADS, which Ray's launcher sets to 1 on every node."""
    return number_from_environment("TEXTNETS_THREADS") or math.inf


@dataclass(frozen=True)
class WorkerSpec:
    """The workers of one run."""

    fewest: int
    most: int
    cpus: float  # for each worker
    gpus: float
    most_threads: float = field(default_factory=_most_threads)

    @property
    def threads(self) -> int:
        return max(round(min(self.cpus, self.most_threads)), 1)

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def resources(self) -> dict[str, float]:
        """What Ray is asked for. It adds up a node's cards, and would put three workers of 0.6 on
        two. So a share grows to the card divided by the number of workers that fit on it."""
        if not self.gpus:
            return {"CPU": self.cpus}
        share = 10_000 // int(1 / self.gpus + _ROUNDING) / 10_000 if self.gpus < 1 else self.gpus
        return {"CPU": self.cpus, "GPU": share}

    @property
    def node_selector(self) -> dict[str, str]:
        return {} if self.gpus else OFF_GPU_NODES

    def __str__(self) -> str:
        each = _counted(self.gpus, "GPU") if self.gpus else _counted(self.cpus, "CPU")
        return f"{_counted(self.fewest, 'worker')} of {each}"


class Node(NamedTuple):
    cpus: float
    gpus: float
    is_for_gpus: bool = False


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Node]  # those that are up now
    autoscales: bool
    most_gpus: float = math.inf  # that a plan allows

    @property
    def is_one_machine(self) -> bool:
        return len(self.nodes) == 1 and not self.autoscales

    @property
    def cpus(self) -> float:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> float:
        return sum(node.gpus for node in self.nodes)

    def room_by_node(self, cpus: float, gpus: float) -> list[int]:
        """Returns how many such workers fit. No worker spans nodes, and no share spans cards."""

        def on_cards(node: Node) -> float:
            if not gpus:
                return 0 if node.is_for_gpus else math.inf
            return node.gpus // gpus if gpus >= 1 else node.gpus * int(1 / gpus + _ROUNDING)

        return [int(min(node.cpus / cpus + _ROUNDING, on_cards(node))) for node in self.nodes]

    def allowed(self, count: int, gpus: float) -> int:
        """Returns as many of `count` workers as the plan allows."""
        return int(min(count, max(self.most_gpus / gpus + _ROUNDING, 1))) if gpus else count

    def room(self, cpus: float, gpus: float) -> int:
        return self.allowed(sum(self.room_by_node(cpus, gpus)), gpus)

    def shortfall(self, spec: WorkerSpec) -> str | None:
        if (room := self.room(spec.cpus, spec.gpus)) >= spec.fewest:
            return None
        return (
            f"the cluster has {_counted(self.cpus, 'CPU')} and {_counted(self.gpus, 'GPU')} on "
            f"{_counted(len(self.nodes), 'node')}, which is room for {room}"
        )

    def spec(self, counts: tuple[int, int] | None, gpus: float | None, runs: int = 1) -> WorkerSpec:
        """Sized so that as many as possible of `runs` such runs go side by side."""
        gpus = float(self.gpus > 0) if gpus is None else gpus
        fewest, most = counts or (max(self.room(1, gpus), 1) if gpus else 1,) * 2
        cpus = 1.0
        if self.is_one_machine and self.cpus:
            # Workers share out the cores, and two may share one.
            share = self.cpus / (most * max(min(runs, self.cpus // most), 1))
            cpus = max(min(share, 1), 0.01) if gpus else share // 1 or max(share, 0.5)
        return WorkerSpec(fewest, most, int(cpus * 100) / 100, gpus)  # rounded down, so all fit


def parse_workers(workers: Workers) -> tuple[int, int] | None:
    if workers is None:
        return None
    text = ":".join(map(str, workers)) if isinstance(workers, tuple) else str(workers)
    match = re.fullmatch(r"([1-9]\d*)(?::(\d+))?", text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise UserError(f"--workers takes a number from 1 up or a range such as 2:8, not {text}.")
    return int(match[1]), int(match[2] or match[1])


def number_from_environment(name: str) -> float | None:
    text = os.environ.get(name, "").strip()
    if text and not re.fullmatch(r"\d+\.?\d*|\.\d+", text):
        raise UserError(f"{name} cannot be {text!r}. Set it to a number from 0 up, or unset it.")
    return float(text) if text else None


def wanted_gpus(given: float | None = None) -> float | None:
    """For each worker. None means one if there are GPUs now."""
    gpus = number_from_environment(GPUS_VARIABLE) if given is None else given
    if gpus is not None and not (gpus == 0 or 1e-3 <= gpus <= 1 or (gpus > 1 and gpus % 1 == 0)):
        name = GPUS_VARIABLE if given is None else "--gpus-per-worker"
        raise UserError(f"{name} cannot be {gpus}. Give 0, a fraction, or 1.")
    return gpus


@dataclass(frozen=True)
class WorkerRequest:
    counts: tuple[int, int] | None
    gpus: float | None

    @classmethod
    def of(cls, workers: Workers, gpus: float | None) -> "WorkerRequest":
        return cls(parse_workers(workers), wanted_gpus(gpus))

    def for_kind(self, kind: "Kind") -> "WorkerRequest":
        if kind.has_source:  # A dictionary's step is too small to gain from more.
            return WorkerRequest(self.counts or (1, 1), self.gpus)
        if not kind.estimator:
            return self
        if self.counts and self.counts[1] > 1:
            logger.warning("%s learns one batch after another, on one worker.", kind.name)
        return WorkerRequest((1, 1), 0)

    def is_one_local_worker(self, local_gpus: int) -> bool:
        if self.gpus and (self.gpus > 1 or (self.gpus < 1 and not self.counts)):
            return False
        if self.counts:
            return self.counts == (1, 1)
        return self.gpus == 0 or local_gpus <= 1  # The default is one worker on each GPU.
