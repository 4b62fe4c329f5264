"""The benchmark's standard workloads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from textnets.bench.stock import StockDenseNet, StockLSTM, StockMLSTM
from textnets.features.document_vectors import MeanVectors
from textnets.features.ragged import Ragged, Shards
from textnets.kernels.compiled.library import address, call, uses_compiled, uses_int16
from textnets.kernels.compiled.products import matrices
from textnets.kernels.compiled.steps import CompiledSteps, Int16Steps
from textnets.kernels.cuda_graphs import without_garbage_collection
from textnets.kernels.precision import PackedProduct, can_pack, cpu_has_bf16, training_dtype
from textnets.models.classifier import Classifier
from textnets.models.language_model import LanguageModel
from textnets.models.lstm.network import CharLM
from textnets.models.network import Network
from textnets.models.settings import Settings, Values
from textnets.training.objectives import Objective
from textnets.training.plan import Plan
from textnets.training.tasks.label_objective import LabelObjective
from textnets.training.tasks.next_byte import NextByteObjective
from textnets.training.worker_group import WorkerGroup

Step = Callable[[int], object]
# From a weight and the rows of an input, a function that multiplies such an input by it.
Multiplying = Callable[[Tensor, int], Callable[[Tensor], object]]
CLASSES = 20
ROWS, BYTES = 4096, 4_000_000


def _by_blas(weight: Tensor, _rows: int) -> Callable[[Tensor], object]:
    return partial(torch.mm, mat2=weight.contiguous())


def _by_onednn(weight: Tensor, rows: int) -> Callable[[Tensor], object]:
    return PackedProduct(weight, rows).of


def _in_c(steps: type[CompiledSteps], weight: Tensor, rows: int) -> Callable[[Tensor], object]:
    panels, out = steps.panels_of(weight), weight.new_empty(rows, weight.shape[1])
    return lambda x: call(steps.multiply, matrices(x), address(panels), matrices(out), False)


def _products(
    model: CharLM,
    plan: Plan,
    device: torch.device,
    dtype: torch.dtype,
    multiplying: Multiplying,
    deep: Callable[[Tensor, Tensor], Tensor] = torch.mm,
) -> Step:
    random = partial(torch.randn, dtype=dtype, device=device)
    units, length, batch = model.num_units, plan.settings.seq_length, plan.batch_size
    operands = []
    for width in ((4 * units, units) if model.multiplicative else (4 * units,)) * len(model.layers):
        each_way = (
            multiplying(random(units, width), batch),
            multiplying(random(width, units), batch),
        )
        operands.append((random(length, batch, units), random(length, batch, width), each_way))

    def products(_: int) -> None:
        for inputs, grads, each_way in operands:
            for steps, multiply in zip((inputs, grads), each_way, strict=True):
                for x in steps:
                    multiply(x)
            deep(inputs.flatten(0, 1).T, grads.flatten(0, 1))

    return products


def products_only(model: CharLM, plan: Plan, device: torch.device) -> dict[str, Step]:
    """By name, each way in which this device can compute them."""
    build = partial(_products, model, plan, device)
    if device.type == "cuda":
        products, graph = build(training_dtype(device), _by_blas), torch.cuda.CUDAGraph()
        products(0)
        with without_garbage_collection(), torch.cuda.graph(graph):
            products(0)
        return {"a CUDA graph": lambda _, keep_alive=products: graph.replay()}  # type: ignore[misc]
    ways = {"BLAS": build(torch.float32, _by_blas)}
    for dtype in (torch.float32, torch.bfloat16) if cpu_has_bf16() else (torch.float32,):
        if can_pack(dtype):
            ways[f"oneDNN in {str(dtype).removeprefix('torch.')}"] = build(dtype, _by_onednn)
    for name, steps, runs in ("C", CompiledSteps, uses_compiled), ("int16", Int16Steps, uses_int16):
        if runs():
            ways[name] = build(torch.float32, partial(_in_c, steps), steps.deep_matmul)
    return ways


@dataclass(frozen=True)
class Workload:
    recipe: str
    sizes: Callable[[bool, Mapping[str, Any]], Values]  # given a GPU or none, and the overrides
    objective: Callable[[Settings, Plan, WorkerGroup], Objective]  # on random inputs
    stock: Callable[[Any, Any], Network]  # from the settings and our network
    stock_gpu_dtype: Callable[[Any], torch.dtype | None]  # the faster one for stock PyTorch
    # Each way to compute the products that no step can avoid. The fastest is the limit.
    products: Callable[[Any, Plan, torch.device], dict[str, Step]] | None = None


def _random_text(settings: Settings, plan: Plan, group: WorkerGroup) -> NextByteObjective:
    rows = np.random.default_rng(0).integers(256, size=(ROWS, BYTES // ROWS))
    text, model = Ragged.of(list(rows), np.uint8), settings.build(None, 0).to(group.device)
    shards = Shards([len(text.values)], lambda _: text)
    return NextByteObjective(cast(LanguageModel, model), shards, text, plan, group)


def _random_vectors(settings: Settings, plan: Plan, group: WorkerGroup) -> LabelObjective:
    assert settings.features
    random = np.random.default_rng(0)
    width = settings.features.max_features if settings.features.kind == "tfidf" else 300
    featurizer = MeanVectors(settings.features, [], {"vectors": np.zeros((0, width), np.float32)})
    columns = {
        "vector": Ragged.of(list(random.normal(size=(ROWS, width))), np.float32),
        "label": Ragged.of(list(random.integers(CLASSES, size=(ROWS, 1))), np.int32),
    }
    model = cast(Classifier, settings.build(featurizer, CLASSES).to(group.device))
    rows = Shards([ROWS], lambda _: columns)
    return LabelObjective(model, featurizer, CLASSES, rows, columns, plan, group)


def _densenet(gpu: bool, settings: Mapping[str, Any]) -> Values:
    wide = settings.get("features.kind") == "tfidf"
    return {"features.kind": "word2vec", "train.batch_size": 512 if gpu else 16 if wide else 64}


def _language_model(gpu: bool, _settings: Mapping[str, Any]) -> Values:
    units, batch, length = (1024, 128, 256) if gpu else (256, 64, 64)
    return {"model.num_units": units, "train.batch_size": batch, "train.seq_length": length}


# With Adam, which the stock models train with too.
WORKLOADS = {
    "densenet": Workload(
        "densenet",
        _densenet,
        _random_vectors,
        lambda _settings, model: StockDenseNet(model),
        # cuDNN's bf16 is very slow on the widest kernels.
        lambda model: torch.bfloat16 if len(model.stem) < 256 else None,
    ),
    "lstm": Workload(
        "paper-lstm",
        _language_model,
        _random_text,
        lambda settings, _model: StockLSTM(settings.model),
        lambda _model: torch.float16,
        products_only,
    ),
    "mlstm": Workload(
        "paper-mlstm",
        _language_model,
        _random_text,
        lambda settings, _model: StockMLSTM(settings.model),
        lambda _model: torch.float16,
        products_only,
    ),
}
