"""Times the real training step beside stock PyTorch's, on random inputs."""

import resource
import statistics
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import nn

from textnets.bench.workloads import BYTES, ROWS, WORKLOADS, Step, Workload
from textnets.config.recipes import load_settings
from textnets.errors import UserError, suggest
from textnets.io.progress import progress_bar
from textnets.kernels.precision import cpu_has_bf16, mixed_precision
from textnets.models.network import Network
from textnets.models.settings import Settings
from textnets.records import optional
from textnets.training.cpu_race import at_its_fastest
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
    baseline_precision: str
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

    def run_until(self, seconds: float) -> None:
        """In all its turns together, so that a slow step is not taken once in each."""
        while not self.times or sum(self.times) < seconds:
            self.times.append(self._once())

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def _stock_dtypes(workload: Workload, model: Network, group: WorkerGroup) -> list[torch.dtype]:
    """Those in which stock PyTorch may be at its fastest here."""
    if group.device.type == "cuda":
        return [workload.stock_gpu_dtype(model) or torch.float32]
    return [torch.float32, torch.bfloat16] if cpu_has_bf16() else [torch.float32]


def _stock_step(
    workload: Workload, settings: Settings, plan: Plan, group: WorkerGroup, dtype: torch.dtype
) -> Step:
    objective = workload.objective(settings, plan, group)
    network = workload.stock(settings, objective.model)
    if plan.settings.optimizer == "muon":
        plan = replace(plan, settings=replace(plan.settings, optimizer="adam"))
    optimizer = build_optimizer(network.to(group.device), plan, group)

    def step(number: int) -> None:
        optimizer.zero_grad()
        with mixed_precision(group.device, dtype):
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
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    plan, build = Plan.of(settings, ROWS, BYTES), partial(workload.objective, settings)
    group = at_its_fastest(WorkerGroup(device), settings, plan, build)
    objective = workload.objective(settings, plan, group)
    learner = GradientLearner(objective, plan, group)
    timers = {"ours": _Timer(learner.step, device)}
    timers["ours"].run_until(0)
    peak = _peak_bytes(device)
    stock = {
        str(x).removeprefix("torch."): x for x in _stock_dtypes(workload, objective.model, group)
    }
    for name, dtype in stock.items():
        timers[name] = _Timer(_stock_step(workload, settings, plan, group, dtype), device)
    limits = workload.products(objective.model, plan, device) if workload.products else {}
    timers |= {name: _Timer(step, device) for name, step in limits.items()}
    # The ways of doing one thing share its time.
    seconds_of = {name: seconds / len(ways) for ways in (["ours"], stock, limits) for name in ways}
    with progress_bar("Timing", 3 * len(timers)) as update:
        for turn, (name, timer) in enumerate([*timers.items()] * 3):
            update(turn, name)
            timer.run_until(seconds_of[name] * (turn // len(timers) + 1) / 3)

    each = {name: Timing(plan.units_per_step / t.seconds, t.seconds) for name, t in timers.items()}
    ours = replace(each["ours"], peak_memory_bytes=peak, warm_up_seconds=timers["ours"].warm_up)
    limit = min(map(each.__getitem__, limits), key=lambda own: own.step_seconds, default=None)
    cpu = f"cpu, {torch.get_num_threads()} threads"
    best_stock = max(stock, key=lambda name: each[name].per_second)
    return Benchmark(
        ours=ours,
        baseline=each[best_stock],
        baseline_precision=best_stock,
        limit=limit,
        share_of_limit=ours.per_second / limit.per_second if limit else None,
        ratio=ours.per_second / each[best_stock].per_second,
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
