"""Matrices in the layouts of tiles.h, and a weight's gradient, through products.c."""

import ctypes
from functools import partial

import torch
from torch import Tensor

from textnets.kernels.compiled.library import address, call, library

TILE_ROWS, TILE_COLUMNS = 16, 32

_bf16_at = partial(address, dtype=torch.bfloat16)


def as_tiles(x: Tensor) -> Tensor:
    """A view of (..., rows, columns), in the order of a tiled matrix."""
    return x.unflatten(-1, (-1, TILE_COLUMNS)).unflatten(-3, (-1, TILE_ROWS)).transpose(-3, -2)


def from_tiles(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2).flatten(-3, -2)


def panels_of(weight: Tensor, transposed: bool) -> Tensor:
    assert not any(side % TILE_COLUMNS for side in weight.shape)
    panels = torch.empty_like(weight)
    call("amx_panels", _bf16_at(weight), *weight.shape, transposed, _bf16_at(panels))
    return panels


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """The transpose of `x` times `grad`. They are tiled, and it is a plain matrix in float32."""
    assert x.shape[:-3] == grad.shape[:-3]
    inputs, outputs = (tiled.shape[-3] * TILE_COLUMNS for tiled in (x, grad))
    turned = x.new_empty(inputs, ctypes.c_int.in_dll(library(), "amx_depth").value)
    out = x.new_zeros(grad.shape[-3], inputs, TILE_COLUMNS, dtype=torch.float32)
    sizes = x.numel() // inputs, inputs, outputs
    call("amx_weight_gradient", _bf16_at(x), _bf16_at(grad), *sizes, _bf16_at(turned), address(out))
    return out.transpose(0, 1).flatten(1)
