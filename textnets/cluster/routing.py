"""The one place that decides whether work is done in this process or on Ray."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from textnets.runs.workers import WorkerRequest


class Workload(NamedTuple):
    small_bytes: float  # This much text is done before Ray would have started.
    goes_to_cluster: bool  # however small it is, if the user has named one


PREPARING = TRAINING = PROBING = Workload(16e6, True)
READING_SENTENCES = Workload(16e6, False)
ANSWERING = Workload(4e6, False)
CHECKING = Workload(0, True)
QUICK_SECONDS = 10  # on one core, which is about how long Ray's actors take to start
_was_connected = ContextVar[bool]("was_connected")


def named_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def _is_connected() -> bool:
    return _was_connected.get("ray" in sys.modules and sys.modules["ray"].is_initialized())


def runs_here(
    workload: Workload,
    text_bytes: float = 0,
    *,
    in_memory: bool = False,
    workers: "WorkerRequest | None" = None,
    wants_its_gpus: Callable[[], bool] = bool,
) -> bool:
    """`workers` are those of a run. `wants_its_gpus` is asked only if a cluster is named."""
    if in_memory or text_bytes > workload.small_bytes:
        return in_memory
    # `ray job submit` sets RAY_ADDRESS, and a program may have connected by itself.
    if named_address() or _is_connected():
        return not (workload.goes_to_cluster or wants_its_gpus())
    if not workers:
        return True
    import torch

    return workers.is_one_local_worker(torch.cuda.device_count())


def is_quick(core_seconds: float) -> bool:
    """Returns whether a step stays in the driver, although the rest of its command uses Ray."""
    return core_seconds <= QUICK_SECONDS


@contextmanager
def routing_as_before() -> Iterator[None]:
    """A Ray that is started in this block, for its larger jobs, does not draw in the small ones."""
    token = _was_connected.set(_is_connected())
    try:
        yield
    finally:
        _was_connected.reset(token)
