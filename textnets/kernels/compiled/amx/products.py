"""Matrices in the layouts of tiles.h, and products in bf16, through products.c."""

import ctypes
from functools import partial

import torch
from torch import Tensor

from textnets.kernels.compiled.library import address, call, library
from textnets.kernels.compiled.products import matrices

TILE_ROWS, TILE_COLUMNS = 16, 32

_bf16_at = partial(address, dtype=torch.bfloat16)


def as_tiles(x: Tensor) -> Tensor:
    """A view of (..., rows, columns), in the order of a tiled matrix."""
    return x.unflatten(-1, (-1, TILE_COLUMNS)).unflatten(-3, (-1, TILE_ROWS)).transpose(-3, -2)


def from_tiles(x: Tensor) -> Tensor:
    return x.transpose(-3, -2).flatten(-2).flatten(-3, -2)


def panels_of(weight: Tensor) -> Tensor:
    assert 1 in weight.stride() and not any(side % TILE_COLUMNS for side in weight.shape)
    panels = weight.new_empty(weight.numel())
    call("amx_panels", matrices(weight, torch.bfloat16), _bf16_at(panels))
    return panels


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """For a small `a`. Either the rows or the columns of each factor are contiguous."""
    assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    assert 1 in a.stride()[-2:] and 1 in b.stride()[-2:]
    out = a.new_empty(*a.shape[:-1], b.shape[-1])
    rows, depth = (side + -side % TILE_COLUMNS for side in a.shape[-2:])
    scratch = a.new_empty(torch.get_num_threads(), (rows + TILE_COLUMNS) * depth)
    operands = (matrices(x, torch.bfloat16) for x in (a, b, out))
    call("amx_multiply_each", *operands, _bf16_at(scratch), ctypes.c_long(scratch.shape[1]))
    return out


def weight_gradient(x: Tensor, grad: Tensor) -> Tensor:
    """The transpose of `x` times `grad`. They are tiled, and it is a plain matrix in float32."""
    assert x.shape[:-3] == grad.shape[:-3]
    inputs, outputs = (tiled.shape[-3] * TILE_COLUMNS for tiled in (x, grad))
    turned = x.new_empty(inputs, ctypes.c_int.in_dll(library(), "amx_depth").value)
    out = x.new_zeros(grad.shape[-3], inputs, TILE_COLUMNS, dtype=torch.float32)
    sizes = x.numel() // inputs, inputs, outputs
    call("amx_weight_gradient", _bf16_at(x), _bf16_at(grad), *sizes, _bf16_at(turned), address(out))
    return out.transpose(0, 1).flatten(1)
