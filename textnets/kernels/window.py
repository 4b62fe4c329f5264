"""The fastest way to train a recurrence over one window of bytes, on this device and at this shape.

Each kernel maps (tokens, hidden, cell, *matrices) to (hidden states, last cell state), with the
matrices in `tabulate`'s order.
"""

import warnings
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels import gates as portable_gates
from textnets.kernels.guard import Kernel, fastest_correct
from textnets.kernels.recurrence import recur, tabulate


def own_window(
    gates: ModuleType, tokens: Tensor, hidden: Tensor, cell: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor]:
    hiddens, cells = recur(tokens, hidden, cell, tabulate(*matrices), gates)
    return hiddens, cells[-1]


portable_window = partial(own_window, portable_gates)


def vendor_window(
    tokens: Tensor, hidden: Tensor, cell: Tensor, *matrices: Tensor
) -> tuple[Tensor, Tensor]:
    """The plain LSTM through oneDNN or cuDNN, whose gates are ordered i, f, u, o."""

    def reorder(gates_first: Tensor) -> Tensor:
        i, f, o, u = gates_first.chunk(4)
        return torch.cat([i, f, u, o])

    embedding, w_x, bias, w_h = matrices
    weights = [reorder(w_x.T), reorder(w_h.T), reorder(bias), torch.zeros_like(bias)]
    state = hidden[None].contiguous(), cell[None].contiguous()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        hiddens, _, cells = torch.lstm(
            F.embedding(tokens, embedding),
            state,
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return hiddens, cells[0]


def _graphed(kernel: Kernel, inputs: tuple[Tensor, ...]) -> Kernel:
    # The graph holds only the recurrence, so DDP's hooks fire outside it as usual. It keeps its
    # sample inputs as buffers, so it needs copies of its own.
    buffers = tuple(x.detach().clone().requires_grad_(x.requires_grad) for x in inputs)
    return cast(Kernel, torch.cuda.make_graphed_callables(kernel, buffers))


def _fused_and_graphed(inputs: tuple[Tensor, ...]) -> Kernel:
    from textnets.kernels import triton_gates

    return _graphed(partial(own_window, triton_gates), inputs)


def choose_window(inputs: tuple[Tensor, ...], multiplicative: bool) -> Kernel:
    if not (inputs[0].is_cuda and torch.is_grad_enabled()):
        # Never by timing: on a CPU, a resumed run must repeat the first one's arithmetic.
        return portable_window if multiplicative or inputs[0].is_cuda else vendor_window
    candidates: dict[str, Callable[[], Kernel]] = {
        "a CUDA graph": partial(_graphed, portable_window, inputs),
        "Triton gates in a CUDA graph": partial(_fused_and_graphed, inputs),
    }
    if not multiplicative:
        candidates["cuDNN's LSTM"] = lambda: vendor_window
    return fastest_correct(portable_window, candidates, inputs)
