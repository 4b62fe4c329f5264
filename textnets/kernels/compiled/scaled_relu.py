"""The two functions of the portable `scaled_relu`, each as one pass over memory."""

import torch
from torch import Tensor

from textnets.kernels.compiled.library import address, call

FORMATS = torch.float32, torch.bfloat16


def _run(function: str, signals: list[Tensor], per_channel: list[Tensor]) -> None:
    standard, scale = signals[0], per_channel[0]
    call(
        function,
        FORMATS.index(standard.dtype),
        *standard.shape,
        len(scale),
        *(address(signal, standard.dtype) for signal in signals),
        *map(address, per_channel),
    )


def forward(standard: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    active = standard.new_empty(*standard.shape[:2], len(scale))
    _run("scaled_relu_forward", [standard, active], [scale.float(), shift.float()])
    return active


def backward(
    standard: Tensor, scale: Tensor, shift: Tensor, grad_active: Tensor, grad_standard: Tensor
) -> tuple[Tensor, Tensor]:
    sums = standard.new_zeros(len(standard), 2, len(scale), dtype=torch.float32)
    signals = [standard, grad_active, grad_standard]
    _run("scaled_relu_backward", signals, [scale.float(), shift.float(), sums])
    grad_scale, grad_shift = sums.sum(0)
    return grad_scale, grad_shift
