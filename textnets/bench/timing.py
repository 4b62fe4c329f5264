"""Times the real training step beside stock PyTorch's, on random inputs."""

import resource
import statistics
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from textnets.bench.workloads import BYTES, ROWS, WORKLOADS, Step, Workload
from textnets.config.recipes import load_settings
from textnets.errors import UserError, suggest
from textnets.models.settings import Settings
from textnets.records import optional
from textnets.training.learner import GradientLearner, build_optimizer
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup


@dataclass(frozen=True)
class Timing:
    per_second: float
    step_seconds: float
    peak_memory_bytes: int | None = optional()
    warm_up_seconds: float | None = optional()


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    ours: Timing
    baseline: Timing
    limit: Timing | None = optional()
    share_of_limit: float | None = optional()
    ratio: float
    unit: str
    batch_size: int
    kernel_path: str
    device: str


class _Timer:
    def __init__(self, step: Step, device: torch.device) -> None:
        self.step, self.device, self.calls = step, device, 0
        self.times: list[float] = []
        self.warm_up = self._once()

    def _once(self) -> float:
        start = time.perf_counter()
        self.step(self.calls)
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.calls += 1
        return time.perf_counter() - start

    def run_for(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while True:
            self.times.append(self._once())
            if time.perf_counter() > end:
                return

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def _stock_step(workload: Workload, settings: Settings, plan: Plan, group: WorkerGroup) -> Step:
    objective = workload.objective(settings, plan, group)
    network = workload.stock(settings, objective.model)
    if plan.settings.optimizer == "muon":
        plan = replace(plan, settings=replace(plan.settings, optimizer="adam"))
    optimizer = build_optimizer(network.to(group.device), plan)

    def precision() -> AbstractContextManager[Any]:
        dtype = workload.stock_gpu_dtype(objective.model) if group.device.type == "cuda" else None
        return torch.autocast("cuda", dtype) if dtype else nullcontext()

    def step(number: int) -> None:
        optimizer.zero_grad()
        with precision():
            loss = objective.loss(network, number, slice(0, plan.batch_size))
        loss.backward()
        if plan.settings.clip_norm:
            nn.utils.clip_grad_norm_(network.parameters(), plan.settings.clip_norm)
        optimizer.step()

    return step


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def benchmark(workload: Workload, settings: Settings, seconds: float) -> Benchmark:
    """The contenders take three turns each, so that a drift in speed hits them all."""
    if getattr(settings.model, "num_layers", 1) > 1:
        raise UserError("The stock language models have one layer. Drop model.num_layers.")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    plan, group = Plan.of(settings, ROWS, BYTES), WorkerGroup(device)
    objective = workload.objective(settings, plan, group)
    learner = GradientLearner(objective, plan, group)
    timers = {"ours": _Timer(learner.step, device)}
    timers["ours"].run_for(0)
    peak = _peak_bytes(device)
    timers["baseline"] = _Timer(_stock_step(workload, settings, plan, group), device)
    if workload.products:
        timers["limit"] = _Timer(workload.products(objective.model, plan, device), device)
    for timer in [*timers.values()] * 3:
        timer.run_for(seconds / 3)

    each = {name: Timing(plan.units_per_step / t.seconds, t.seconds) for name, t in timers.items()}
    ours = replace(each["ours"], peak_memory_bytes=peak, warm_up_seconds=timers["ours"].warm_up)
    limit, cpu = each.get("limit"), f"cpu, {torch.get_num_threads()} threads"
    return Benchmark(
        ours=ours,
        baseline=each["baseline"],
        limit=limit,
        share_of_limit=ours.per_second / limit.per_second if limit else None,
        ratio=ours.per_second / each["baseline"].per_second,
        unit="bytes" if plan.task.unit == "bytes" else "examples",
        batch_size=plan.batch_size,
        kernel_path=learner.implementation.name,
        device=torch.cuda.get_device_name() if device.type == "cuda" else cpu,
    )


def bench(name: str, overrides: Mapping[str, Any], seconds: float) -> Benchmark:
    if name not in WORKLOADS:
        raise UserError(f"There is no benchmark of {name}. {suggest(name, WORKLOADS)}")
    workload = WORKLOADS[name]
    usual = workload.sizes(torch.cuda.is_available(), overrides)
    return benchmark(workload, load_settings(workload.recipe, usual | dict(overrides)), seconds)
