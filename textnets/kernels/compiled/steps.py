"""A recurrence's loop over time, through steps.c."""

import ctypes

import torch
from torch import Tensor

from textnets.kernels.compiled import int16
from textnets.kernels.compiled.library import address, call, library
from textnets.kernels.compiled.products import compiled_linear, deep_matmul, panels_of
from textnets.kernels.steps import Multiplier, Steps


class _Window(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_long * 3), ("pointers", ctypes.c_void_p * 11))


class CompiledSteps(Steps):
    linear = staticmethod(compiled_linear)
    deep_matmul = staticmethod(deep_matmul)
    panels_of = staticmethod(panels_of)
    multiply = "multiply_by_panels"  # the C function that takes such panels

    def _run(self, backward: bool, z: Tensor, cells: Tensor, *arrays: Tensor | None) -> None:
        """`arrays` are in the order of steps.c's Window, and those left out are null."""
        multiply = ctypes.cast(getattr(library(), self.multiply), ctypes.c_void_p)
        addresses = (None if x is None else address(x) for x in (z, cells, *arrays))
        call("run_steps", _Window((len(z), *cells.shape[1:]), (multiply, *addresses)), backward)

    def forward(
        self, z: Tensor, hiddens: Tensor, cells: Tensor, w_h: Tensor, m: Multiplier | None
    ) -> None:
        more = (m.m_x, self.panels_of(m.w_mh), m.out, torch.empty_like(cells[0])) if m else ()
        self._run(False, z, cells, hiddens, None, None, self.panels_of(w_h), *more)

    def backward(
        self,
        z: Tensor,
        cells: Tensor,
        grad_hiddens: Tensor,
        grad_z: Tensor,
        w_h: Tensor,
        m: Multiplier | None,
    ) -> None:
        more = (m.m_x, self.panels_of(m.w_mh.T), m.out, torch.empty_like(cells[0])) if m else ()
        grad_cell = torch.zeros_like(cells[0])
        self._run(True, z, cells, grad_hiddens, grad_z, grad_cell, self.panels_of(w_h.T), *more)


class Int16Steps(CompiledSteps):
    linear = staticmethod(int16.linear)
    deep_matmul = staticmethod(int16.matmul)
    panels_of = staticmethod(int16.panels_of)
    multiply = "round_and_multiply"
