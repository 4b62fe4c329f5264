"""The products that a recurrence needs: each way at each step, and one for each weight."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from textnets.kernels.compiled.library import address, call, uses_compiled
from textnets.kernels.compiled.products import deep_matmul, matrices, panels_of
from textnets.kernels.cuda_graphs import without_garbage_collection
from textnets.kernels.precision import cpu_has_bf16, training_dtype
from textnets.kernels.products import PackedProduct, can_pack
from textnets.models.lstm.network import CharLM
from textnets.training.plan import Plan

Step = Callable[[int], object]
# From a weight and the rows of an input, a function that multiplies such an input by it.
Multiplying = Callable[[Tensor, int], Callable[[Tensor], object]]


def _by_blas(weight: Tensor, _rows: int) -> Callable[[Tensor], object]:
    return partial(torch.mm, mat2=weight.contiguous())


def _by_onednn(weight: Tensor, rows: int) -> Callable[[Tensor], object]:
    return PackedProduct(weight, rows).of


def _in_c(weight: Tensor, rows: int) -> Callable[[Tensor], object]:
    panels, out = panels_of(weight), weight.new_empty(rows, weight.shape[1])
    return lambda x: call("multiply_by_panels", matrices(x), address(panels), matrices(out), False)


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
    if uses_compiled():
        ways["C"] = build(torch.float32, _in_c, deep_matmul)
    return ways
