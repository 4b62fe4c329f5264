"""One step of an LSTM's gates, each way, in portable torch.

`z` is (batch, 4 units), before activation, in blocks i, f, o, u. The cell state is float32 or wider.
Results go into the tensors passed in. `triton_gates` has the same two functions.
"""

import torch
from torch import Tensor


def _activate(z: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    units = z.shape[1] // 4
    return z[:, : 3 * units].to(dtype).sigmoid(), z[:, 3 * units :].to(dtype).tanh()


def forward(z: Tensor, previous_cell: Tensor, cell: Tensor, hidden: Tensor) -> None:
    sigmoids, u = _activate(z, cell.dtype)
    i, f, o = sigmoids.chunk(3, 1)
    torch.addcmul(u.mul_(i), f, previous_cell, out=cell)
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
    sigmoids, u = _activate(z, cell.dtype)
    i, f, o = sigmoids.chunk(3, 1)
    grad_i, grad_f, grad_o, grad_u = grad_z.chunk(4, 1)
    slope_i, slope_f, slope_o = torch.addcmul(sigmoids, sigmoids, sigmoids, value=-1).chunk(3, 1)
    squashed = cell.tanh()
    grad_cell += torch.ops.aten.tanh_backward(grad_hidden * o, squashed)
    torch.mul(slope_i.mul_(u), grad_cell, out=grad_i)
    torch.mul(slope_f.mul_(previous_cell), grad_cell, out=grad_f)
    torch.mul(slope_o.mul_(squashed), grad_hidden, out=grad_o)
    torch.mul(torch.ops.aten.tanh_backward(i, u), grad_cell, out=grad_u)
    grad_cell *= f
