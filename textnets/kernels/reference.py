"""Each kernel as plain PyTorch: what the fast paths are tested against."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.dense_block import EPSILON, MOMENTUM, Layer
from textnets.kernels.recurrence import CellWeights

NAME = "reference"  # what a network calls its way through these


def wide_conv(x: Tensor, weight: Tensor) -> Tensor:
    taps = len(weight)
    padded = F.pad(x.permute(1, 2, 0), ((taps - 1) // 2, taps // 2))
    return F.conv1d(padded, weight.permute(1, 2, 0)).permute(2, 0, 1)


def dense_block(
    x: Tensor, layers: Sequence[Layer], mean: Tensor, variance: Tensor, training: bool
) -> Tensor:
    def standardise(x: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        rows = x.flatten(0, 1)
        standard = F.batch_norm(rows, mean, variance, None, None, training, MOMENTUM, EPSILON)
        return standard.view_as(x)

    for scale, shift, weight in layers:
        standard = standardise(x, mean[: len(scale)].clone(), variance[: len(scale)].clone())
        x = torch.cat([x, wide_conv(F.relu(standard * scale + shift), weight)], 2)
    return standardise(x, mean, variance)


def cell_step(
    tokens: Tensor | int | slice,
    hidden: Tensor,
    cell: Tensor,
    weights: CellWeights,
    change_cell: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Tensor]:
    """One byte."""
    m = hidden
    if weights.m_table is not None and weights.w_mh is not None:
        m = weights.m_table[tokens] * (hidden @ weights.w_mh)
    i, f, o, u = (weights.z_table[tokens] + m @ weights.w_h).chunk(4, 1)
    cell = f.sigmoid() * cell + i.sigmoid() * u.tanh()
    if change_cell:
        cell = change_cell(cell)
    return o.sigmoid() * cell.tanh(), cell


def recur(
    tokens: Tensor | None, hidden: Tensor, cell: Tensor, weights: CellWeights
) -> tuple[Tensor, Tensor]:
    hiddens, cells = [], []
    for step in range(len(weights.z_table)) if tokens is None else tokens:
        hidden, cell = cell_step(step, hidden, cell, weights)
        hiddens.append(hidden)
        cells.append(cell)
    return torch.stack(hiddens), torch.stack(cells)


def lstm(
    x: Tensor, hidden: Tensor, cell: Tensor, weights: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    w_x, w_h, bias_x, bias_h = weights
    hiddens = []
    for z_x in F.linear(x, w_x, bias_x + bias_h):
        i, f, u, o = (z_x + F.linear(hidden, w_h)).to(cell.dtype).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * u.tanh()
        hiddens.append(hidden := o.sigmoid() * cell.tanh())
    return torch.stack(hiddens), cell
