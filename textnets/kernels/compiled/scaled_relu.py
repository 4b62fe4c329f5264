"""The two functions of the portable `scaled_relu`, each as one pass over memory."""

from typing import Any

import torch
from torch import Tensor

from textnets.kernels.compiled import scaled_relu
from textnets.kernels.compiled.library import address, call
from textnets.kernels.compiled.products import deep_matmul, tall_matmul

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


class _Transition(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, standard: Tensor, scale: Tensor, shift: Tensor, weight: Tensor) -> Tensor:
        active = scaled_relu.forward(standard, scale, shift).flatten(0, 1)
        ctx.save_for_backward(standard, scale, shift, weight, active)
        return tall_matmul(active, weight.T).view_as(standard)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        standard, scale, shift, weight, active = ctx.saved_tensors
        grad, grad_standard = grad.flatten(0, 1), torch.zeros_like(standard)
        grad_active = tall_matmul(grad, weight)
        grad_norm = scaled_relu.backward(standard, scale, shift, grad_active, grad_standard)
        return grad_standard, *grad_norm, deep_matmul(grad.T, active)


def transition(standard: Tensor, scale: Tensor, shift: Tensor, weight: Tensor) -> Tensor:
    """`weight` is square: (out channels, in channels)."""
    return _Transition.apply(standard, scale, shift, weight)
