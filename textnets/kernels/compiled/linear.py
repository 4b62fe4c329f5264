"""`F.linear` through products.c. On AMD processors torch's BLAS can be half as fast."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.compiled.products import deep_matmul, tall_matmul
from textnets.kernels.precision import compute_dtype


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        out = tall_matmul(x, weight.T)
        return out if bias is None else out.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return tall_matmul(grad, weight), deep_matmul(x.T, grad).T, grad_bias


def compiled_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if compute_dtype(weight) != torch.float32:
        return F.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])
