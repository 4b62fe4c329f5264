"""One step of an LSTM's gates, each way, in portable torch.

`z` is (batch, 4 units), in blocks i, f, o, u. `forward` may overwrite it for `backward`.
The cell state is float32 or wider. Results go into the tensors passed in.
"""

import torch
from torch import Tensor


def _activated(z: Tensor, dtype: torch.dtype) -> Tensor:
    """In place if `z` is exact. bf16 cannot tell a forget gate of 0.999 from 1, so it is copied."""
    gates, units = z.to(dtype), z.shape[1] // 4
    gates[:, : 3 * units].sigmoid_()
    gates[:, 3 * units :].tanh_()
    return gates


def forward(z: Tensor, previous_cell: Tensor, cell: Tensor, hidden: Tensor) -> None:
    i, f, o, u = _activated(z, cell.dtype).chunk(4, 1)
    torch.mul(f, previous_cell, out=cell).addcmul_(i, u)
    torch.mul(o, cell.tanh(), out=hidden)


def backward(
    z: Tensor,
    previous_cell: Tensor,
    cell: Tensor,
    grad_hidden: Tensor,
    grad_cell: Tensor,
    grad_z: Tensor,
) -> None:
    """Fills `grad_z`, and moves `grad_cell` one step back in place."""
    gates = z if z.dtype == cell.dtype else _activated(z, cell.dtype)
    i, f, o, u = gates.chunk(4, 1)
    grad_i, grad_f, grad_o, grad_u = grad_z.chunk(4, 1)
    squashed = cell.tanh()
    grad_cell.addcmul_(torch.ops.aten.tanh_backward(o, squashed), grad_hidden)
    torch.mul(grad_cell, u, out=grad_i)
    torch.mul(grad_cell, previous_cell, out=grad_f)
    torch.mul(grad_hidden, squashed, out=grad_o)
    sigmoids = gates[:, : 3 * cell.shape[1]]
    grad_z[:, : 3 * cell.shape[1]].mul_(torch.addcmul(sigmoids, sigmoids, sigmoids, value=-1))
    torch.mul(torch.ops.aten.tanh_backward(i, u), grad_cell, out=grad_u)
    grad_cell *= f
