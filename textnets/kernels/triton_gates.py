"""The two functions of `gates`, each as one Triton kernel. All tensors are contiguous."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

_BLOCK = 512


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _activate(z: tl.tensor, units: tl.tensor, live: tl.tensor) -> tuple:
    i = tl.sigmoid(tl.load(z, live).to(tl.float32))
    f = tl.sigmoid(tl.load(z + units, live).to(tl.float32))
    o = tl.sigmoid(tl.load(z + 2 * units, live).to(tl.float32))
    u = _tanh(tl.load(z + 3 * units, live).to(tl.float32))
    return i, f, o, u


@triton.jit
def _forward(
    z: tl.tensor,
    previous_cell: tl.tensor,
    cell: tl.tensor,
    hidden: tl.tensor,
    units: tl.tensor,
    block: tl.constexpr,
) -> None:
    unit = tl.program_id(1) * block + tl.arange(0, block)
    live = unit < units
    at = tl.program_id(0) * units + unit
    i, f, o, u = _activate(z + tl.program_id(0) * 4 * units + unit, units, live)
    new_cell = f * tl.load(previous_cell + at, live) + i * u
    tl.store(cell + at, new_cell, live)
    tl.store(hidden + at, o * _tanh(new_cell), live)


@triton.jit
def _backward(
    z: tl.tensor,
    previous_cell: tl.tensor,
    cell: tl.tensor,
    grad_hidden: tl.tensor,
    grad_cell: tl.tensor,
    grad_z: tl.tensor,
    units: tl.tensor,
    block: tl.constexpr,
) -> None:
    unit = tl.program_id(1) * block + tl.arange(0, block)
    live = unit < units
    at = tl.program_id(0) * units + unit
    gate = tl.program_id(0) * 4 * units + unit
    i, f, o, u = _activate(z + gate, units, live)
    squashed = _tanh(tl.load(cell + at, live))
    dh = tl.load(grad_hidden + at, live).to(tl.float32)
    dc = tl.load(grad_cell + at, live) + dh * o * (1 - squashed * squashed)
    tl.store(grad_z + gate, dc * u * i * (1 - i), live)
    tl.store(grad_z + gate + units, dc * tl.load(previous_cell + at, live) * f * (1 - f), live)
    tl.store(grad_z + gate + 2 * units, dh * squashed * o * (1 - o), live)
    tl.store(grad_z + gate + 3 * units, dc * i * (1 - u * u), live)
    tl.store(grad_cell + at, dc * f, live)


def _launch(kernel: Any, *tensors: Tensor) -> None:
    batch, units = tensors[1].shape
    kernel[batch, triton.cdiv(units, _BLOCK)](*tensors, units, block=_BLOCK)


def forward(*tensors: Tensor) -> None:
    _launch(_forward, *tensors)


def backward(*tensors: Tensor) -> None:
    _launch(_backward, *tensors)
