"""The ways to train a recurrence over one window of bytes.

Each kernel maps (tokens, hidden, cell, *matrices) to (hidden states, last cell state), with the
matrices in `tabulate`'s order. Above the first layer, `tokens` is None and the first matrix is the
window's inputs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels import reference
from textnets.kernels.compiled.amx.recurrence import amx_recur
from textnets.kernels.compiled.library import uses_amx, uses_compiled, uses_int16
from textnets.kernels.compiled.steps import CompiledSteps, Int16Steps
from textnets.kernels.cuda_graphs import graphed
from textnets.kernels.precision import PackedProduct, can_pack, compute_dtype
from textnets.kernels.recurrence import recur, tabulate
from textnets.kernels.steps import Steps
from textnets.kernels.vendor_lstm import vendor_lstm

COMPILED, AMX, PACKED = "C recurrence", "C recurrence on AMX", "packed oneDNN products"
INT16 = "C recurrence in int16"
STOCK = "oneDNN LSTM"  # what `nn.LSTM` runs on a CPU

# The output layer computes as the recurrence does.
LINEARS = {COMPILED: CompiledSteps.linear, INT16: Int16Steps.linear}

Kernel = Callable[..., tuple[Tensor, Tensor]]
KernelBuilder = Callable[[tuple[Any, ...]], Kernel]  # for inputs of the given shapes


def own_window(
    steps: Steps, tokens: Tensor | None, hidden: Tensor, cell: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor]:
    hiddens, cells = recur(tokens, hidden, cell, tabulate(*matrices, linear=steps.linear), steps)
    return hiddens, cells[-1]


portable_window = partial(own_window, Steps())
packed_window = partial(own_window, Steps(product=PackedProduct))


def compiled_window(
    tokens: Tensor | None,
    hidden: Tensor,
    cell: Tensor,
    *matrices: Tensor,
    compiled: type[CompiledSteps] = CompiledSteps,
) -> tuple[Tensor, Tensor]:
    steps = compiled() if compute_dtype(matrices[0]) == torch.float32 else Steps()
    return own_window(steps, tokens, hidden, cell, *matrices)


def amx_window(
    tokens: Tensor | None, hidden: Tensor, cell: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor]:
    if compute_dtype(matrices[0]) != torch.bfloat16:
        return portable_window(tokens, hidden, cell, *matrices)
    return amx_recur(tokens, hidden, cell, tabulate(*matrices))


def reference_window(
    tokens: Tensor | None, hidden: Tensor, cell: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor]:
    hiddens, cells = reference.recur(tokens, hidden, cell, tabulate(*matrices))
    return hiddens, cells[-1]


def vendor_window(
    tokens: Tensor | None, hidden: Tensor, cell: Tensor, *matrices: Tensor, in_bf16: bool = False
) -> tuple[Tensor, Tensor]:
    def reorder(gates_first: Tensor) -> Tensor:
        i, f, o, u = gates_first.chunk(4)
        return torch.cat([i, f, u, o])

    inputs, w_x, bias, w_h = matrices
    weights = [reorder(w_x.T), reorder(w_h.T), reorder(bias), torch.zeros_like(bias)]
    x = inputs if tokens is None else F.embedding(tokens, inputs)
    return vendor_lstm(x, hidden, cell, weights, in_bf16)


def _fused_and_graphed(inputs: tuple[Any, ...]) -> Kernel:
    from textnets.kernels import triton_gates

    return graphed(partial(own_window, Steps(triton_gates)), inputs)


def window_implementations(device: torch.device, multiplicative: bool) -> dict[str, KernelBuilder]:
    """By name, the default first."""
    implementations: dict[str, KernelBuilder] = {"hand-written backward": lambda _: portable_window}
    if device.type != "cuda":
        if torch.is_autocast_enabled("cpu"):  # steps.c runs in float32 alone.
            if can_pack(torch.get_autocast_dtype("cpu")):
                implementations = {PACKED: lambda _: packed_window} | implementations
            if uses_amx():
                implementations = {AMX: lambda _: amx_window} | implementations
            if not multiplicative:
                implementations[STOCK] = lambda _: partial(vendor_window, in_bf16=True)
            return implementations
        if not multiplicative:
            implementations = {STOCK: lambda _: vendor_window} | implementations
        if uses_compiled():
            implementations = {COMPILED: lambda _: compiled_window} | implementations
        if uses_int16():
            implementations[INT16] = lambda _: partial(compiled_window, compiled=Int16Steps)
        return implementations
    implementations["CUDA graph"] = partial(graphed, portable_window)
    implementations["Triton gates in a CUDA graph"] = _fused_and_graphed
    return (
        implementations
        if multiplicative
        else implementations | {"cuDNN LSTM": lambda _: vendor_window}
    )
