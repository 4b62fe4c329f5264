"""Plain Ray tasks: many small jobs side by side, and one check on every node."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from textnets.cluster.capacity import WorkerSpec


def side_by_side(
    functions: Sequence[Callable[[torch.device], Any]], team: WorkerSpec
) -> Iterator[Any]:
    """Each on one worker. Results come as they finish."""

    @ray.remote(num_cpus=team.cpus, num_gpus=team.gpus)
    def call(function: Callable[[torch.device], Any]) -> Any:
        torch.set_num_threads(team.threads)
        return function(torch.device("cuda" if team.gpus else "cpu"))

    waiting = [call.remote(function) for function in functions]
    while waiting:
        done, waiting = ray.wait(waiting)
        yield ray.get(done[0])


def on_every_node(function: Callable[[], Any], seconds: float = 120) -> dict[str, Any]:
    """Each node's result or error, by its address."""
    pending = {
        f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})": ray.remote(function)
        .options(
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        )
        .remote()
        for node in ray.nodes()
        if node["Alive"]
    }
    answers: dict[str, Any] = {}
    for node, answer in pending.items():
        try:
            answers[node] = ray.get(answer, timeout=seconds)
        except ray.exceptions.RayError as error:
            answers[node] = getattr(error, "cause", error)
    return answers
