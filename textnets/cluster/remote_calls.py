"""Plain Ray tasks: many small jobs side by side, and checks on a worker or on every node."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from textnets.cluster.capacity import wait_for_nodes, wait_for_workers
from textnets.cluster.connection import own_error
from textnets.process_settings import keep_freed_memory
from textnets.runs.workers import WorkerSpec


def side_by_side(
    functions: Sequence[Callable[[torch.device], Any]], spec: WorkerSpec
) -> Iterator[Any]:
    """Each on one worker. Results come as they finish."""

    @ray.remote(
        num_cpus=spec.cpus, num_gpus=spec.resources.get("GPU", 0), label_selector=spec.node_selector
    )
    def call(function: Callable[[torch.device], Any]) -> Any:
        keep_freed_memory()
        torch.set_num_threads(spec.threads)
        return function(torch.device(spec.device))

    wait_for_workers(spec)
    waiting = [call.remote(function) for function in functions]
    while waiting:
        done, waiting = ray.wait(waiting)
        try:
            result = ray.get(done[0])
        except ray.exceptions.RayTaskError as error:
            raise own_error(error) from None
        yield result


def on_a_worker(function: Callable[[], Any], spec: WorkerSpec) -> Any:
    wait_for_nodes(spec)
    call = ray.remote(lambda: function()).options(
        num_cpus=spec.cpus, num_gpus=spec.resources.get("GPU", 0), label_selector=spec.node_selector
    )
    return ray.get(call.remote())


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
