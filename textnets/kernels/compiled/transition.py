"""A DenseNet's scale, shift, ReLU and one-tap convolution as one autograd function."""

from typing import Any

import torch
from torch import Tensor

from textnets.kernels.compiled import scaled_relu
from textnets.kernels.compiled.products import deep_matmul, tall_matmul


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
