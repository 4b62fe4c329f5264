"""Measuring a run's workers where they will really be, with the links between them."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from textnets.cluster.launch import Here, Launcher
from textnets.planning.costs import Machines
from textnets.runs.workspace import REGISTERING_SECONDS
from textnets.training.communication import Links, measure_links
from textnets.training.worker_group import WorkerGroup

SETTING_UP_SECONDS = 4  # for a worker to load its data, and to time its kernels and its link


class HasSpeed(Protocol):
    @property
    def training(self) -> float: ...


Measured = TypeVar("Measured", bound=HasSpeed)


class _Seen(NamedTuple):
    workers_per_node: float
    links: Links
    seconds: float


def _with_links(
    measure: Callable[[WorkerGroup], Measured], group: WorkerGroup
) -> tuple[Measured, _Seen]:
    """The outcome is the slowest worker's, since the others would wait for that one."""
    began, outcome, links = time.monotonic(), measure(group), measure_links(group)
    outcome = min(group.from_each(outcome), key=lambda own: own.training)
    return outcome, _Seen(group.size / group.nodes, links, time.monotonic() - began)


def measured_in_place(
    launcher: Launcher,
    machines: Machines,
    measure: Callable[[WorkerGroup], Measured],
    times_start: bool = False,
) -> tuple[Measured, Machines]:
    """Runs `measure` on all workers at once if their nodes are up, and otherwise rents only one.

    The machines come back with their nodes and links. With `times_start`, even a single worker is
    started as a run starts it, which takes longer.
    """
    if isinstance(launcher, Here) or (launcher.spec.most == 1 and not times_start):
        return launcher.on_one_worker(measure), machines
    if sum(launcher.room_by_node()) < launcher.spec.most:
        outcome = launcher.on_one_worker(measure)
        return outcome, replace(machines, workers_per_node=max([1, *launcher.room_by_node()]))
    began = time.monotonic()
    outcome, seen = launcher.on_all_workers(partial(_with_links, measure))
    return outcome, replace(
        machines,
        workers_per_node=math.ceil(seen.workers_per_node),
        links=seen.links,
        starting_seconds=time.monotonic()
        - began
        - seen.seconds
        + SETTING_UP_SECONDS
        + REGISTERING_SECONDS,
    )
