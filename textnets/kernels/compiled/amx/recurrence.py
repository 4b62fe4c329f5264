"""What `kernels.recurrence` computes, through recurrence.c."""

import ctypes
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.compiled.amx.products import (
    TILE_COLUMNS,
    TILE_ROWS,
    as_tiles,
    from_tiles,
    panels_of,
    weight_gradient,
)
from textnets.kernels.compiled.library import call
from textnets.kernels.recurrence import CellWeights

_FORWARD = "tokens", *CellWeights._fields, "hiddens", "cells", "z", "m_h", "m"
_BACKWARD = "grad_hiddens", "grad_cell", "grad_z_table", "grad_m_table", "grad_z", "grad_m_h"


class _Window(ctypes.Structure):
    _fields_ = (
        ("sizes", ctypes.c_long * 3),
        *((name, ctypes.c_void_p) for name in _FORWARD + _BACKWARD),
    )


def _run(arrays: dict[str, Tensor], backward: bool) -> None:
    """`arrays` have the names of recurrence.c's Window, and those left out are null."""
    sizes = *arrays["tokens"].shape, len(arrays["w_h"])
    panels = {
        name: panels_of(arrays[name].T if backward else arrays[name])
        for name in arrays.keys() & {"w_h", "w_mh"}
    }
    assert all(x.is_cpu and x.is_contiguous() for x in arrays.values())
    addresses = {name: x.data_ptr() for name, x in (arrays | panels).items()}
    call("amx_recurrence", _Window(sizes, **addresses), backward)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tokens: Tensor, hidden: Tensor, cell: Tensor, *weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        def tiled(steps: int, gates: int = 1, dtype: torch.dtype = torch.bfloat16) -> Tensor:
            down, across, *tile = as_tiles(hidden).shape
            return hidden.new_empty(steps, down, gates * across, *tile, dtype=dtype)

        steps = len(tokens)
        hiddens, cells = tiled(steps + 1), tiled(steps + 1, dtype=torch.float32)
        hiddens[0], cells[0] = as_tiles(hidden), as_tiles(cell)
        named = zip(CellWeights._fields, weights, strict=False)
        arrays = {name: weight.bfloat16().contiguous() for name, weight in named}
        arrays |= {"tokens": tokens, "hiddens": hiddens, "cells": cells, "z": tiled(steps, 4)}
        if "w_mh" in arrays:
            arrays |= {"m_h": tiled(steps), "m": tiled(steps)}
        _run(arrays, backward=False)
        ctx.names = list(arrays)
        ctx.save_for_backward(*arrays.values())
        last_cell = from_tiles(cells[-1])
        ctx.mark_non_differentiable(last_cell)
        return from_tiles(hiddens[1:]), last_cell

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        arrays = dict(zip(ctx.names, ctx.saved_tensors, strict=True))
        arrays["grad_hiddens"] = as_tiles(grad_output).contiguous()
        arrays["grad_cell"] = torch.zeros_like(arrays["cells"][0])
        for name in arrays.keys() & {"z", "m_h"}:
            arrays[f"grad_{name}"] = torch.empty_like(arrays[name])
        for name in arrays.keys() & {"z_table", "m_table"}:
            arrays[f"grad_{name}"] = torch.zeros_like(arrays[name], dtype=torch.float32)
        _run(arrays, backward=True)
        previous = arrays["hiddens"][:-1]
        grad_w_h = weight_gradient(arrays.get("m", previous), arrays["grad_z"])
        grads = [arrays["grad_z_table"], grad_w_h]
        if "m" in arrays:
            grads += arrays["grad_m_table"], weight_gradient(previous, arrays["grad_m_h"])
        return None, None, None, *grads


def _with_idle_units(weights: CellWeights, more: int) -> CellWeights:
    """With weights of zero, those units stay at zero and change no others."""

    def padded(matrix: Tensor, gates: int, rows: int) -> Tensor:
        return F.pad(matrix.unflatten(-1, (gates, -1)), (0, more, 0, 0, 0, rows)).flatten(-2)

    shapes = (4, 0), (4, more), (1, 0), (1, more)
    both = zip(weights, shapes, strict=True)
    return CellWeights(*(padded(weight, *shape) for weight, shape in both if weight is not None))


def amx_recur(
    tokens: Tensor | None, hidden: Tensor, cell: Tensor, weights: CellWeights
) -> tuple[Tensor, Tensor]:
    """Every hidden state and the last cell state. Lanes and units are padded to whole tiles."""
    lanes, units = hidden.shape
    more_lanes, more_units = -lanes % TILE_ROWS, -units % TILE_COLUMNS
    if tokens is None:
        tokens = torch.arange(len(weights.z_table) * lanes).view(-1, lanes)
    if more_units:
        weights = _with_idle_units(weights, more_units)
    matrices = [weight.flatten(0, -2) for weight in weights if weight is not None]
    assert tokens.min() >= 0 and tokens.max() < len(matrices[0])
    state = (F.pad(x, (0, more_units, 0, more_lanes)) for x in (hidden, cell))
    tokens = F.pad(tokens.long(), (0, more_lanes)).contiguous()
    hiddens, cell = _Recurrence.apply(tokens, *state, *matrices)
    if more_lanes or more_units:  # Even a whole slice would cost a copy on the way back.
        return hiddens[:, :lanes, :units], cell[:lanes, :units]
    return hiddens, cell
