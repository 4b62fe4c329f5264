"""How fast workers can exchange tensors, and so how often nodes should."""

import math
import time
from dataclasses import dataclass

import torch

from textnets.training.worker_group import WorkerGroup

BYTES_PER_WEIGHT = 4
MOST_DDP_SHARE = 0.15  # of a step's time, that the network may add
TRAVELLING_SHARE = 0.25  # of the steps between two meetings, during which the changes are sent
SPARE_TRAVELLING = 1.5  # A link's speed varies, so it gets this many times what it needs.
LEAST_LOCAL_STEPS, MOST_LOCAL_STEPS = 8, 512
LEAST_OUTER_STEPS = 16  # Nodes that seldom meet learn different things, and average badly.
FIRST_TIMED_BYTES, MOST_TIMED_BYTES, ENOUGH_SECONDS = 2**18, 2**26, 0.1


@dataclass(frozen=True)
class Links:
    """The bytes of a tensor that the workers add up in a second.

    The defaults are for nodes that are not up yet: PCIe, and a small cloud node's 5 Gbit/s. An
    all-reduce sends each byte about twice.
    """

    within_node: float = 8e9
    between_nodes: float = 5e9 / 8 / 2


def exchange_rate(group: WorkerGroup, most_bytes: int = MOST_TIMED_BYTES) -> float:
    """Times ever larger all-reduces, so that a slow link is not kept busy for long."""
    if group.size == 1:
        return math.inf

    def seconds_for(size: int) -> float:
        zeros = torch.zeros(size // BYTES_PER_WEIGHT, device=group.device)
        group.from_each(None)  # Waiting for a late worker is not the link's time.
        began = time.perf_counter()
        group.sum(zeros)[0].item()
        return max(group.from_each(time.perf_counter() - began))

    limit = min(most_bytes, MOST_TIMED_BYTES)
    size = min(FIRST_TIMED_BYTES, limit)
    while (seconds := min(seconds_for(size), seconds_for(size))) < ENOUGH_SECONDS and size < limit:
        size = min(4 * size, limit)
    return size / seconds


def measure_links(group: WorkerGroup) -> Links:
    within = min(group.from_each(exchange_rate(group.within_node())))
    return Links(within, exchange_rate(group) if group.nodes > 1 else math.inf)


def local_steps_for(step_seconds: float, exchange_seconds: float, steps: float) -> int:
    """Returns how many steps each node should take alone. One means DDP across the nodes.

    `exchange_seconds` is for all gradients, and `steps` is the length of the run.
    """
    most = min(steps / LEAST_OUTER_STEPS, MOST_LOCAL_STEPS)
    if exchange_seconds <= MOST_DDP_SHARE * step_seconds or most < 2:
        return 1
    travelling = SPARE_TRAVELLING * _outer_seconds(exchange_seconds) / step_seconds
    wanted = max(travelling / TRAVELLING_SHARE, LEAST_LOCAL_STEPS)
    # A power of two is seldom changed by the noise of the measurement.
    return 2 ** min(round(math.log2(wanted)), int(math.log2(most)))


def _outer_seconds(exchange_seconds: float) -> float:
    """An outer step sends bf16, which is half of what the gradients take."""
    return exchange_seconds / 2


def travelling_steps(local_steps: int) -> int:
    """Returns how many steps before a meeting the nodes send their changes."""
    return int(TRAVELLING_SHARE * local_steps)


def waiting_seconds(step_seconds: float, exchange_seconds: float, steps: float) -> float:
    """Returns what the link between nodes adds to the average step."""
    if (local_steps := local_steps_for(step_seconds, exchange_seconds, steps)) == 1:
        return exchange_seconds
    hidden = travelling_steps(local_steps) * step_seconds
    return max(_outer_seconds(exchange_seconds) - hidden, 0) / local_steps
