"""Convolution with "same" padding and many taps.

Signals are (length, batch, channels) and weights are (taps, out channels, in channels). Each method
has an explicit backward pass, so that a dense block can call it inside its own.
"""

from functools import lru_cache
from typing import Any, Protocol

import torch
from torch import Tensor

from textnets.kernels.fourier import Matmul, Transform, choose_factors
from textnets.kernels.precision import compute_dtype

MOST_DIRECT_TAPS = 7


class Convolution(Protocol):
    def forward(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output, then the forms of `x` and `weight` that `backward` needs."""

    def backward(self, grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the input and of the weight."""


class Direct:
    """One product for all taps, then shifted sums. The faster way for a few taps."""

    def __init__(self, length: int, taps: int) -> None:
        self.overlaps = [
            (
                tap,
                slice(max(-shift, 0), length - max(shift, 0)),
                slice(max(shift, 0), length - max(-shift, 0)),
            )
            for tap in range(taps)
            if abs(shift := tap - (taps - 1) // 2) < length
        ]

    def forward(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        by_tap = (x @ weight.flatten(0, 1).T).unflatten(2, weight.shape[:2])
        y = torch.zeros_like(by_tap[:, :, 0])
        for tap, outputs, inputs in self.overlaps:
            y[outputs] += by_tap[inputs, :, tap]
        return y, x, weight

    def backward(self, grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        by_tap = grad.new_zeros(*x.shape[:2], *weight.shape[:2])
        for tap, outputs, inputs in self.overlaps:
            by_tap[inputs, :, tap] = grad[outputs]
        by_tap = by_tap.flatten(2)
        grad_weight = by_tap.flatten(0, 1).T @ x.flatten(0, 1)
        return by_tap @ weight.flatten(0, 1), grad_weight.view_as(weight)


class Spectral:
    """One small product per frequency, so that the cost hardly grows with the taps."""

    def __init__(
        self, length: int, taps: int, dtype: torch.dtype, device: torch.device, matmul: Matmul
    ) -> None:
        self.matmul = matmul
        centre = (taps - 1) // 2
        # Taps further out than this only ever meet padding.
        left, right = min(centre, length - 1), min(taps // 2, length - 1)
        self.taps, self.live = taps, slice(centre - left, centre + right + 1)
        factors = choose_factors(length, right, device.type)
        self.signal = Transform(length, 0, factors, dtype, device, matmul)
        gain = 2 / self.signal.size  # the inverse's, which costs nothing as part of this matrix
        self.kernel = Transform(left + right + 1, -left, factors, dtype, device, matmul, gain)

    def forward(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x_hat = self.signal(x).flatten(1, 2)  # (frequencies, 2 batch, in)
        weight_hat = self.kernel(weight[self.live]).flatten(1, 2)  # (frequencies, 2 out, in)
        # The four real products that make up x times the conjugate of the weight.
        parts = self.matmul(x_hat, weight_hat.mT).view(len(x_hat), 2, x.shape[1], 2, -1)
        y_hat = parts.new_empty(len(x_hat), 2, x.shape[1], weight.shape[1])
        torch.add(parts[:, 0, :, 0], parts[:, 1, :, 1], out=y_hat[:, 0])
        torch.sub(parts[:, 1, :, 0], parts[:, 0, :, 1], out=y_hat[:, 1])
        return self.signal.transposed(y_hat), x_hat, weight_hat

    def backward(self, grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        grad_hat = self.signal(grad)
        turned = torch.stack([-grad_hat[:, 1], grad_hat[:, 0]], 1)
        parts = torch.cat([grad_hat, turned], 3).flatten(1, 2)
        grad_x = self.signal.transposed(self.matmul(parts, weight).unflatten(1, (2, -1)))
        grad_live = self.kernel.transposed(self.matmul(parts.mT, x).unflatten(1, (2, -1)))
        if len(grad_live) == self.taps:
            return grad_x, grad_live
        grad_weight = grad_live.new_zeros(self.taps, *grad_live.shape[1:])
        grad_weight[self.live] = grad_live
        return grad_x, grad_weight


@lru_cache(maxsize=64)
def convolution_for(
    length: int,
    taps: int,
    dtype: torch.dtype,
    device: torch.device,
    matmul: Matmul = torch.matmul,
) -> Convolution:
    if taps <= MOST_DIRECT_TAPS:
        return Direct(length, taps)
    return Spectral(length, taps, dtype, device, matmul)


class _WideConv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.convolution = convolution_for(len(x), len(weight), x.dtype, x.device)
        y, *saved = ctx.convolution.forward(x, weight)
        ctx.save_for_backward(*saved)
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return ctx.convolution.backward(grad, *ctx.saved_tensors)


def wide_conv(x: Tensor, weight: Tensor) -> Tensor:
    dtype = compute_dtype(x)
    return _WideConv.apply(x.to(dtype).contiguous(), weight.to(dtype))
