"""Matrix products with one short side, through products.c."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.compiled.library import address, call, library
from textnets.kernels.precision import compute_dtype

COLUMNS_AT_ONCE = 512  # a multiple of every panel's width
AVX512_PANEL = 32
DEEP_BLOCK = 64, 256  # columns and rows packed at once; they stay in a core's cache
Matmul = Callable[[Tensor, Tensor], Tensor]


class _Matrices(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), ("shape_then_strides", ctypes.c_long * 6))


def matrices(x: Tensor, dtype: torch.dtype = torch.float32) -> _Matrices:
    assert x.dtype == dtype and x.is_cpu
    layout = (*x.shape, *x.stride()) if x.dim() == 3 else (1, *x.shape, 0, *x.stride())
    return _Matrices(x.data_ptr(), layout)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    assert a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
    out = a.new_empty(*a.shape[:-1], b.shape[-1])
    scratch = a.new_empty(torch.get_num_threads(), b.shape[-2], COLUMNS_AT_ONCE)
    call("multiply_each", *map(matrices, (a, b, out)), address(scratch), COLUMNS_AT_ONCE)
    return out


def panel_width() -> int:
    return ctypes.c_int.in_dll(library(), "panel_width").value


def panels_of(weight: Tensor) -> Tensor:
    width = panel_width()
    if missing := -weight.shape[1] % width:
        weight = F.pad(weight, (0, missing))
    return weight.unflatten(1, (-1, width)).transpose(0, 1).contiguous()


def tall_matmul(x: Tensor, weight: Tensor) -> Tensor:
    """For many rows, which the threads share out."""
    assert x.shape[1] == len(weight)
    panels, out = panels_of(weight), x.new_empty(len(x), weight.shape[1])
    call("multiply_by_panels", matrices(x), address(panels), matrices(out), False)
    return out


def deep_matmul(a: Tensor, b: Tensor) -> Tensor:
    """For a long inner side, as in a weight's gradient."""
    assert a.shape[1] == len(b)
    if panel_width() < AVX512_PANEL:  # The gain is from AVX-512, which the BLAS lacks on AMD.
        return a @ b
    out, scratch = (
        a.new_zeros(len(a), b.shape[1]),
        a.new_empty(torch.get_num_threads(), *DEEP_BLOCK),
    )
    call("multiply_deep", *map(matrices, (a, b, out)), address(scratch), *DEEP_BLOCK)
    return out


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, tall: Matmul, deep: Matmul
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.tall, ctx.deep = tall, deep
        out = tall(x, weight.T)
        return out if bias is None else out.add_(bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad_bias = grad.sum(0) if ctx.needs_input_grad[2] else None
        return ctx.tall(grad, weight), ctx.deep(x.T, grad).T, grad_bias, None, None


def compiled_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    tall: Matmul = tall_matmul,
    deep: Matmul = deep_matmul,
) -> Tensor:
    if compute_dtype(weight) != torch.float32:
        return F.linear(x, weight, bias)
    return _Linear.apply(x.flatten(0, -2), weight, bias, tall, deep).unflatten(0, x.shape[:-1])
