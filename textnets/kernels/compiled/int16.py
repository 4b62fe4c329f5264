"""Products of float32 matrices, computed in 16-bit integers through int16.c."""

import ctypes
from functools import partial

from torch import Tensor

from textnets.kernels.compiled.library import address, call
from textnets.kernels.compiled.products import compiled_linear, matrices, panel_width

DEPTH_AT_ONCE = 512  # A longer line would leave the cache, and be rounded more coarsely.


def _rounded_rows(x: Tensor) -> Tensor:
    x, width = x if 1 in x.stride() else x.contiguous(), panel_width()
    panels = x.new_empty(-(-len(x) // width), 1 + -(-x.shape[1] // 2), width)
    call("round_to_panels", matrices(x), address(panels))
    return panels


def panels_of(weight: Tensor) -> Tensor:
    return _rounded_rows(weight.T)


def matmul(a: Tensor, b: Tensor, is_symmetric: bool = False) -> Tensor:
    """A result that is known to be symmetric takes half the work."""
    assert a.shape[1] == len(b) > 0 and (len(a) == b.shape[1] or not is_symmetric)
    out = a.new_empty(len(a), b.shape[1])
    parts = zip(a.split(DEPTH_AT_ONCE, 1), b.split(DEPTH_AT_ONCE), strict=True)
    for number, (left, right) in enumerate(parts):
        factors, depth = (_rounded_rows(left), panels_of(right)), ctypes.c_long(len(right))
        sums = matrices(out)
        call("multiply_rounded", *map(address, factors), depth, sums, number > 0, is_symmetric)
    if is_symmetric:
        call("mirror", matrices(out))
    return out


linear = partial(compiled_linear, tall=matmul, deep=matmul)
