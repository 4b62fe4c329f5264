"""A real Fourier transform along the first axis, as one or two matrix products.

Frequencies lie half a bin off zero, so a real signal has exactly size/2 complex values and no
special bins. With size = outer * inner, the first product transforms across strides of `inner` and
the second within them (Cooley and Tukey's split). Both read and write contiguous memory. The
frequencies come out in a scrambled order, which a convolution does not mind.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

Matmul = Callable[[Tensor, Tensor], Tensor]

# What one more trip of a number through memory costs, in multiply-adds.
_TRIP_COST = {"cpu": 24, "cuda": 500}


@lru_cache
def choose_factors(length: int, reach: int, device_type: str) -> tuple[int, int]:
    """The cheapest (outer, inner) for a signal that needs `reach` zeros after it."""
    trip = _TRIP_COST.get(device_type, _TRIP_COST["cpu"])
    multiple = 8 if device_type == "cuda" else 2  # tensor cores want multiples of 8

    def outer_for(inner: int) -> int:
        return multiple * math.ceil((length + reach) / (inner * multiple))

    def cost(inner: int) -> int:
        outer = outer_for(inner)
        size = outer * inner
        second_product = size * (2 * inner + trip) if inner > 1 else 0
        padding = length * trip if length % inner else 0
        return length * outer + second_product + padding + size * 2 * trip

    inner = min(range(1, 65), key=cost)
    return outer_for(inner), inner


class Transform:
    """Maps (length, ...) to (frequencies, 2, ...), for samples that start at position `start`."""

    def __init__(
        self,
        length: int,
        start: int,
        factors: tuple[int, int],
        dtype: torch.dtype,
        device: torch.device,
        matmul: Matmul = torch.matmul,
        gain: float = 1,
    ) -> None:
        self.matmul = matmul
        outer, inner = factors
        self.length, self.inner, self.size = length, inner, outer * inner
        self.strides = math.ceil(length / inner)
        step = -2 * math.pi / self.size
        coarse = torch.arange(outer // 2, dtype=torch.float64) + 0.5
        fine = coarse[:, None] + outer * torch.arange(inner)

        positions = inner * torch.arange(self.strides) + (start if inner == 1 else 0)
        angle = step * coarse[:, None] * positions
        waves = torch.stack([angle.cos(), angle.sin()], 1).flatten(0, 1)
        self.first = (gain * waves).to(device, dtype)

        angle = step * fine[:, :, None] * (torch.arange(inner) + start)
        cos, sin = angle.cos(), angle.sin()
        rotation = torch.stack([torch.cat([cos, -sin], 2), torch.cat([sin, cos], 2)], 2)
        self.second = rotation.flatten(1, 2).to(device, dtype)  # (outer/2, 2 inner, 2 inner)

    def __call__(self, x: Tensor) -> Tensor:
        columns = x.reshape(self.length, -1)
        if missing := self.strides * self.inner - self.length:
            columns = F.pad(columns, (0, 0, 0, missing))
        spectrum = self.matmul(self.first, columns.reshape(self.strides, -1))
        if self.inner > 1:
            spectrum = self.matmul(self.second, spectrum.view(*self.second.shape[:2], -1))
        return spectrum.view(self.size // 2, 2, *x.shape[1:])

    def transposed(self, spectrum: Tensor) -> Tensor:
        """The transform's gradient, which at a gain of 1 is also its inverse times size/2."""
        columns = spectrum
        if self.inner > 1:
            columns = self.matmul(self.second.mT, columns.view(*self.second.shape[:2], -1))
        columns = self.matmul(self.first.T, columns.view(len(self.first), -1))
        return columns.view(-1, *spectrum.shape[2:])[: self.length]
