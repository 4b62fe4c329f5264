"""The LSTM and the multiplicative LSTM over a whole sequence, with a hand-written backward pass.

Autograd would add to each weight's gradient at every step. Here the loop does only the products
that depend on the step before, and each weight's gradient is one large product at the end.
"""

from types import ModuleType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.kernels import gates as portable_gates
from textnets.kernels import products as portable_products
from textnets.kernels.precision import compute_dtype, exact_dtype


class CellWeights(NamedTuple):
    """There are only 256 inputs, so their projections are tables. Gates are ordered i, f, o, u.

    A layer above the first reads no tokens: its tables have a row for each step and lane.
    """

    z_table: Tensor  # (256, 4 units): x Wx + b
    w_h: Tensor  # (units, 4 units)
    m_table: Tensor | None = None  # (256, units): x Wmx; None for the plain LSTM
    w_mh: Tensor | None = None  # (units, units)

    def for_products(self) -> "CellWeights":
        """In the format that autocast asks for. Casting twice costs nothing."""
        dtype = compute_dtype(self.w_h)
        return CellWeights(*(weight.to(dtype) for weight in self if weight is not None))


def tabulate(inputs: Tensor, w_x: Tensor, bias: Tensor, w_h: Tensor, *m: Tensor) -> CellWeights:
    """From a cell's matrices, all (in, out). `m` is Wmx and Wmh, for the multiplicative cell."""
    z_table = F.linear(inputs, w_x.T, bias)
    return CellWeights(z_table, w_h, inputs @ m[0], m[1]) if m else CellWeights(z_table, w_h)


def rows_of(table: Tensor, tokens: Tensor | None) -> Tensor:
    """(time, batch, columns), as a new tensor."""
    return table.clone() if tokens is None else F.embedding(tokens, table)


def recur(
    tokens: Tensor | None,
    hidden: Tensor,
    cell: Tensor,
    weights: CellWeights,
    gates: ModuleType = portable_gates,
    products: ModuleType = portable_products,
) -> tuple[Tensor, Tensor]:
    """Hidden and cell states (time, batch, units) after each of `tokens` (time, batch).

    Gradients flow from the hidden states to the weights, and stop at the initial state.
    """
    return _Recurrence.apply(gates, products, tokens, hidden, cell, *weights.for_products())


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
        gates: ModuleType,
        products: ModuleType,
        tokens: Tensor | None,
        hidden: Tensor,
        cell: Tensor,
        z_table: Tensor,
        w_h: Tensor,
        m_table: Tensor | None,
        w_mh: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        z = rows_of(z_table, tokens)
        steps = len(z)
        hiddens = w_h.new_empty(steps + 1, *hidden.shape)
        cells = torch.empty_like(hiddens, dtype=exact_dtype(w_h.dtype))
        hiddens[0], cells[0] = hidden, cell
        m_x = None if m_table is None else rows_of(m_table, tokens)
        m_h = None if m_x is None else torch.empty_like(m_x)
        h, c = hiddens.unbind(), cells.unbind()  # once, since each indexing costs microseconds
        by_h, by_mh = products.Weight(w_h), None if w_mh is None else products.Weight(w_mh)
        for t, z_t in enumerate(z.unbind()):
            m = h[t]
            if m_x is not None and m_h is not None and by_mh is not None:
                m = by_mh.multiply(m, m_h[t]) * m_x[t]
            gates.forward(by_h.multiply(m, z_t, add=True), c[t], c[t + 1], h[t + 1])
        ctx.gates, ctx.products = gates, products
        ctx.save_for_backward(tokens, hiddens, cells, z, w_h, m_x, m_h, w_mh)
        ctx.set_materialize_grads(False)
        new_cells = cells[1:]
        ctx.mark_non_differentiable(new_cells)
        return hiddens[1:], new_cells

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor, _: None) -> tuple[Tensor | None, ...]:
        tokens, hiddens, cells, z, w_h, m_x, m_h, w_mh = ctx.saved_tensors
        multiplicative = w_mh is not None
        grad_hiddens = grad_output.clone(memory_format=torch.contiguous_format)
        grad_cell, grad_z = torch.zeros_like(cells[0]), torch.empty_like(z)
        grad_m = torch.empty_like(m_x) if multiplicative else grad_z
        back_h = ctx.products.Weight(w_h.T)
        back_mh = ctx.products.Weight(w_mh.T) if multiplicative else back_h
        c, grad_h = cells.unbind(), grad_hiddens.unbind()
        for t, z_t, grad in reversed(list(zip(range(len(z)), z, grad_z, strict=True))):
            ctx.gates.backward(z_t, c[t], c[t + 1], grad_h[t], grad_cell, grad)
            if multiplicative:
                grad = back_h.multiply(grad, grad_m[t]) * m_x[t]
            if t > 0:
                back_mh.multiply(grad, grad_h[t - 1], add=True)

        def weight_gradient(inputs: Tensor, grad: Tensor) -> Tensor:
            return inputs.flatten(0, 1).T @ grad.flatten(0, 1)

        return (
            *(None,) * 5,
            _table_gradient(tokens, grad_z),
            weight_gradient(m_x * m_h if multiplicative else hiddens[:-1], grad_z),
            _table_gradient(tokens, grad_m * m_h) if multiplicative else None,
            weight_gradient(hiddens[:-1], grad_m.mul_(m_x)) if multiplicative else None,
        )
