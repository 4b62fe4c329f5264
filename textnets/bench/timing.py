"""Times the real training step beside stock PyTorch's, on random inputs."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from textnets.bench.stock import StockDenseNet, StockLSTM, StockMLSTM
from textnets.errors import UserError
from textnets.features.document_vectors import MeanVectors
from textnets.features.ragged import Ragged, Shards
from textnets.kernels.allocator import keep_freed_memory
from textnets.kernels.cuda_graphs import without_garbage_collection
from textnets.kernels.precision import training_dtype
from textnets.models.densenet import DenseNet, DenseNetSettings
from textnets.models.lm_network import CharLM, CharLMSettings
from textnets.models.settings import Settings
from textnets.training.learner import GradientLearner, build_optimizer
from textnets.training.objectives import LabelObjective, NextByteObjective
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

CLASSES = 20
ROWS, BYTES = 4096, 4_000_000
Step = Callable[[int], object]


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


def random_objective(
    settings: Settings, plan: Plan, group: WorkerGroup
) -> NextByteObjective | LabelObjective:
    random = np.random.default_rng(0)
    if isinstance(settings.model, CharLMSettings):
        text = Ragged.of(list(random.integers(256, size=(ROWS, BYTES // ROWS))), np.uint8)
        shards = Shards([len(text.values)], lambda _: text)
        return NextByteObjective(CharLM(settings.model).to(group.device), shards, text, plan, group)
    assert isinstance(settings.model, DenseNetSettings) and settings.features
    width = settings.features.max_features if settings.features.kind == "tfidf" else 300
    featurizer = MeanVectors(settings.features, [], {"vectors": np.zeros((0, width), np.float32)})
    columns = {
        "vector": Ragged.of(list(random.normal(size=(ROWS, width))), np.float32),
        "label": Ragged.of(list(random.integers(CLASSES, size=(ROWS, 1))), np.int32),
    }
    model = DenseNet(settings.model, width, CLASSES).to(group.device)
    rows = Shards([ROWS], lambda _: columns)
    return LabelObjective(model, featurizer, CLASSES, rows, columns, plan, group)


def _stock_step(settings: Settings, plan: Plan, group: WorkerGroup) -> Step:
    objective = random_objective(settings, plan, group)
    network: nn.Module
    if isinstance(objective.model, CharLM):
        assert isinstance(settings.model, CharLMSettings)
        network = (StockMLSTM if objective.model.multiplicative else StockLSTM)(settings.model)
    else:
        assert isinstance(objective.model, DenseNet)
        network = StockDenseNet(objective.model)
    if plan.settings.optimizer == "muon":
        plan = replace(plan, settings=replace(plan.settings, optimizer="adam"))
    optimizer = build_optimizer(network.to(group.device), plan)

    def precision() -> AbstractContextManager[Any]:
        """The faster one for stock PyTorch. cuDNN's bf16 is very slow on the widest kernels."""
        if group.device.type != "cuda":
            return nullcontext()
        if isinstance(objective.model, DenseNet):
            return torch.autocast("cuda", torch.bfloat16, enabled=len(objective.model.stem) < 256)
        return torch.autocast("cuda", torch.float16)

    def step(number: int) -> None:
        optimizer.zero_grad()
        with precision():
            loss = objective.loss(network, number, slice(0, plan.batch_size))
        loss.backward()
        if plan.settings.clip_norm:
            nn.utils.clip_grad_norm_(network.parameters(), plan.settings.clip_norm)
        optimizer.step()

    return step


def _products_only(model: CharLM, plan: Plan, device: torch.device) -> Step:
    """The products that a recurrence needs: each way at each step, and one for each weight."""
    dtype = training_dtype(device)
    units, length, batch = model.num_units, plan.settings.seq_length, plan.batch_size
    operands = [
        [
            torch.randn(shape, dtype=dtype, device=device)
            for shape in ((length, batch, units), (units, width), (length, batch, width))
        ]
        for width in ((4 * units, units) if model.multiplicative else (4 * units,))
    ]

    def products(_: int) -> None:
        for inputs, weight, grads in operands:
            for t in range(length):
                torch.mm(inputs[t], weight)
                torch.mm(grads[t], weight.T)
            torch.mm(inputs.flatten(0, 1).T, grads.flatten(0, 1))

    if device.type != "cuda":
        return products
    products(0)
    graph = torch.cuda.CUDAGraph()
    with without_garbage_collection(), torch.cuda.graph(graph):
        products(0)
    return lambda _, keep_alive=operands: graph.replay()  # type: ignore[misc]


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def benchmark(settings: Settings, seconds: float) -> dict[str, Any]:
    """The contenders take three turns each, so that a drift in speed hits them all."""
    if getattr(settings.model, "num_layers", 1) > 1:
        raise UserError("The stock language models have one layer. Drop model.num_layers.")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.benchmark = True
    keep_freed_memory()
    plan, group = Plan.of(settings, ROWS, BYTES), WorkerGroup(device)
    objective = random_objective(settings, plan, group)
    learner = GradientLearner(objective, plan, group)
    timers = {"ours": _Timer(learner.step, device)}
    timers["ours"].run_for(0)
    peak = _peak_bytes(device)
    timers["baseline"] = _Timer(_stock_step(settings, plan, group), device)
    if isinstance(objective.model, CharLM):
        timers["limit"] = _Timer(_products_only(objective.model, plan, device), device)
    for timer in [*timers.values()] * 3:
        timer.run_for(seconds / 3)

    result: dict[str, Any] = {
        name: {"per_second": plan.units_per_step / timer.seconds, "step_seconds": timer.seconds}
        for name, timer in timers.items()
    }
    result["ours"] |= {"peak_memory_bytes": peak, "warm_up_seconds": timers["ours"].warm_up}
    if "limit" in timers:
        result["share_of_limit"] = timers["limit"].seconds / timers["ours"].seconds
    cpu = f"cpu, {torch.get_num_threads()} threads"
    return result | {
        "ratio": timers["baseline"].seconds / timers["ours"].seconds,
        "unit": "bytes" if plan.task.unit == "bytes" else "examples",
        "batch_size": plan.batch_size,
        "kernel_path": learner.path.name,
        "device": torch.cuda.get_device_name() if device.type == "cuda" else cpu,
    }
