"""The LSTM and the multiplicative LSTM over a whole sequence, with a hand-written backward pass.

Autograd would add to each weight's gradient at every step. Here the loop does only the products
that depend on the step before, and each weight's gradient is one large product at the end.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels.precision import compute_dtype, exact_dtype
from textnets.kernels.steps import Multiplier, Steps


class CellWeights(NamedTuple):
    """There are only 256 inputs, so their projections are tables. Gates are ordered i, f, o, u.

    A layer above the first reads no tokens: its tables have a row for each step and text.
    """

    z_table: Tensor  # (256, 4 units): x Wx + b
    w_h: Tensor  # (units, 4 units)
    m_table: Tensor | None = None  # (256, units): x Wmx; None for the plain LSTM
    w_mh: Tensor | None = None  # (units, units)

    def for_products(self) -> "CellWeights":
        """In the format that autocast asks for. Casting twice costs nothing."""
        dtype = compute_dtype(self.w_h)
        return CellWeights(*(weight.to(dtype) for weight in self if weight is not None))


def tabulate(
    inputs: Tensor,
    w_x: Tensor,
    bias: Tensor,
    w_h: Tensor,
    *m: Tensor,
    linear: Callable[..., Tensor] = F.linear,
) -> CellWeights:
    """From a cell's matrices, all (in, out). `m` is Wmx and Wmh, for the multiplicative cell."""
    z_table = linear(inputs, w_x.T, bias)
    return (
        CellWeights(z_table, w_h, linear(inputs, m[0].T), m[1]) if m else CellWeights(z_table, w_h)
    )


def rows_of(table: Tensor, tokens: Tensor | None) -> Tensor:
    """(time, batch, columns), as a new tensor."""
    return table.clone() if tokens is None else F.embedding(tokens, table)


def recur(
    tokens: Tensor | None,
    hidden: Tensor,
    cell: Tensor,
    weights: CellWeights,
    steps: Steps | None = None,
) -> tuple[Tensor, Tensor]:
    """Hidden and cell states (time, batch, units) after each of `tokens` (time, batch).

    Gradients flow from the hidden states to the weights, and stop at the initial state.
    """
    return _Recurrence.apply(steps or Steps(), tokens, hidden, cell, *weights.for_products())


def _table_gradient(tokens: Tensor | None, grad: Tensor) -> Tensor:
    if tokens is None:
        return grad
    tokens, grad = tokens.flatten(), grad.flatten(0, 1)
    if grad.dtype == exact_dtype(grad.dtype) and not grad.is_cuda:
        return grad.new_zeros(256, grad.shape[1]).index_add_(0, tokens, grad)
    # A product sums in float32 and in a fixed order; scattered additions do neither.
    one_hot = torch.arange(256, device=tokens.device)[:, None] == tokens
    return one_hot.to(grad.dtype) @ grad


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        steps: Steps,
        tokens: Tensor | None,
        hidden: Tensor,
        cell: Tensor,
        z_table: Tensor,
        w_h: Tensor,
        m_table: Tensor | None,
        w_mh: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        z = rows_of(z_table, tokens)
        hiddens = w_h.new_empty(len(z) + 1, *hidden.shape)
        cells = torch.empty_like(hiddens, dtype=exact_dtype(w_h.dtype))
        hiddens[0], cells[0] = hidden, cell
        m = None
        if m_table is not None and w_mh is not None:
            m = Multiplier(rows_of(m_table, tokens), w_mh, torch.empty_like(hiddens[1:]))
        steps.forward(z, hiddens, cells, w_h, m)
        ctx.steps = steps
        ctx.save_for_backward(tokens, hiddens, cells, z, w_h, *(m or [None] * 3))
        ctx.set_materialize_grads(False)
        new_cells = cells[1:]
        ctx.mark_non_differentiable(new_cells)
        return hiddens[1:], new_cells

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, _: None) -> tuple[Tensor | None, ...]:
        tokens, hiddens, cells, z, w_h, m_x, w_mh, m_h = ctx.saved_tensors
        grad_hiddens = grad_output.clone(memory_format=torch.contiguous_format)
        grad_z = torch.empty_like(z)
        m = None if w_mh is None else Multiplier(m_x, w_mh, torch.empty_like(m_x))
        ctx.steps.backward(z, cells, grad_hiddens, grad_z, w_h, m)

        def weight_gradient(inputs: Tensor, grad: Tensor) -> Tensor:
            return ctx.steps.deep_matmul(inputs.flatten(0, 1).T, grad.flatten(0, 1))

        return (
            *(None,) * 4,
            _table_gradient(tokens, grad_z),
            weight_gradient(m_x * m_h if m else hiddens[:-1], grad_z),
            _table_gradient(tokens, m.out * m_h) if m else None,
            weight_gradient(hiddens[:-1], m.out.mul_(m_x)) if m else None,
        )
