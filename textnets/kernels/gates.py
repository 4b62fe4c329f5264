"""One step of an LSTM's gates, each way, in portable torch.

`z` is (batch, 4 units), in blocks i, f, o, u. `forward` may overwrite it for `backward`.
The cell state is float32 or wider. Results go into the tensors passed in.
"""

import torch
from torch import Tensor

_MINUS_ONE = torch.tensor(-1.0)


def _tanh(x: Tensor) -> Tensor:
    """On a CPU, torch's sigmoid is four times as fast as its tanh."""
    return x.tanh() if x.is_cuda else torch.add(_MINUS_ONE, (x + x).sigmoid_(), alpha=2)


def _activated(z: Tensor, dtype: torch.dtype) -> Tensor:
    """In place if `z` is exact. bf16 cannot tell a forget gate of 0.999 from 1, so it is copied."""
    gates = z.to(dtype)
    u = gates[:, z.shape[1] // 4 * 3 :]
    u += u  # so that one sigmoid over whole rows gives its tanh too
    gates.sigmoid_()
    torch.add(_MINUS_ONE, u, alpha=2, out=u)
    return gates


def forward(z: Tensor, previous_cell: Tensor, cell: Tensor, hidden: Tensor) -> None:
    i, f, o, u = _activated(z, cell.dtype).chunk(4, 1)
    torch.mul(f, previous_cell, out=cell).addcmul_(i, u)
    torch.mul(o, _tanh(cell), out=hidden)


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
    squashed = _tanh(cell)
    grad_cell.addcmul_(torch.ops.aten.tanh_backward(o, squashed), grad_hidden)
    torch.mul(grad_cell, u, out=grad_i)
    torch.mul(grad_cell, previous_cell, out=grad_f)
    torch.mul(grad_hidden, squashed, out=grad_o)
    grad_z.mul_(torch.addcmul(gates, gates, gates, value=-1))  # whole rows; u's part is overwritten
    torch.mul(torch.ops.aten.tanh_backward(i, u), grad_cell, out=grad_u)
    grad_cell *= f
