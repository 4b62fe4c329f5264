"""The portable `products`, through products.c."""

import ctypes

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.compiled.library import address, call, library

COLUMNS_AT_ONCE = 512  # a multiple of every panel's width


class _Matrices(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("shape_then_strides", ctypes.c_long * 6))


def _matrices(x: Tensor) -> _Matrices:
    assert x.dtype == torch.float32 and x.is_cpu
    layout = (*x.shape, *x.stride()) if x.dim() == 3 else (1, *x.shape, 0, *x.stride())
    return _Matrices(x.data_ptr(), layout)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    out = a.new_empty(*a.shape[:-1], b.shape[-1])
    scratch = a.new_empty(torch.get_num_threads(), b.shape[-2], COLUMNS_AT_ONCE)
    call("multiply_each", *map(_matrices, (a, b, out)), address(scratch), COLUMNS_AT_ONCE)
    return out


class Weight:
    def __init__(self, matrix: Tensor) -> None:
        width = ctypes.c_int.in_dll(library(), "panel_width").value
        if missing := -matrix.shape[1] % width:
            matrix = F.pad(matrix, (0, missing))
        self.panels = matrix.unflatten(1, (-1, width)).transpose(0, 1).contiguous()

    def multiply(self, x: Tensor, out: Tensor, add: bool = False) -> Tensor:
        call("multiply_by_panels", _matrices(x), address(self.panels), _matrices(out), add)
        return out
