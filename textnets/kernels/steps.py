"""A recurrence's loop over time, each way, in portable torch.

`hiddens` and `cells` begin with the initial state. Results go into the tensors passed in.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels import gates as portable_gates
from textnets.kernels.precision import Product


class Multiplier(NamedTuple):
    """The mLSTM's part: m_x * (h w_mh) stands in for h."""

    m_x: Tensor  # (time, batch, units)
    w_mh: Tensor
    out: Tensor  # like m_x: forward it takes h w_mh, and backward the gradient of m


class Steps:
    # For the products outside the loop.
    linear: Callable[..., Tensor] = staticmethod(F.linear)
    deep_matmul: Callable[..., Tensor] = staticmethod(torch.mm)

    def __init__(
        self, gates: ModuleType = portable_gates, product: type[Product] = Product
    ) -> None:
        self.gates, self.product = gates, product

    def forward(
        self, z: Tensor, hiddens: Tensor, cells: Tensor, w_h: Tensor, m: Multiplier | None
    ) -> None:
        h, c = hiddens.unbind(), cells.unbind()  # once, since each indexing costs microseconds
        by_h = self.product(w_h, z.shape[1])
        by_mh = self.product(m.w_mh, z.shape[1]) if m else by_h
        for t, z_t in enumerate(z.unbind()):
            read = by_mh.into(m.out[t], h[t]) * m.m_x[t] if m else h[t]
            self.gates.forward(by_h.added_to(z_t, read), c[t], c[t + 1], h[t + 1])

    def backward(
        self,
        z: Tensor,
        cells: Tensor,
        grad_hiddens: Tensor,
        grad_z: Tensor,
        w_h: Tensor,
        m: Multiplier | None,
    ) -> None:
        back_h = self.product(w_h.T, z.shape[1])
        back_mh = self.product(m.w_mh.T, z.shape[1]) if m else back_h
        c, grad_h, grad_cell = cells.unbind(), grad_hiddens.unbind(), torch.zeros_like(cells[0])
        for t, z_t, grad in reversed(list(zip(range(len(z)), z, grad_z, strict=True))):
            self.gates.backward(z_t, c[t], c[t + 1], grad_h[t], grad_cell, grad)
            if m:
                grad = back_h.into(m.out[t], grad) * m.m_x[t]
            if t > 0:
                back_mh.added_to(grad_h[t - 1], grad)
