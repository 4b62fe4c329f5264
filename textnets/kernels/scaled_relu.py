"""The learned half of a batch norm, then ReLU, each way, in portable torch.

`standard` is (length, batch, channels), of which as many are read as `scale` has.
"""

import torch
from torch import Tensor

from textnets.kernels.standardise import channel_sums


def forward(standard: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift, standard[..., : len(scale)], scale).relu_()


def backward(
    standard: Tensor, scale: Tensor, shift: Tensor, grad_active: Tensor, grad_standard: Tensor
) -> tuple[Tensor, Tensor]:
    """Adds to `grad_standard`, may overwrite `grad_active`, and returns the other two gradients."""
    inputs = standard[..., : len(scale)]
    torch.ops.aten.threshold_backward(
        grad_active, torch.addcmul(shift, inputs, scale), 0, grad_input=grad_active
    )
    grad_standard[..., : len(scale)].addcmul_(grad_active, scale)
    grad_shift = channel_sums(grad_active)
    return channel_sums(grad_active.mul_(inputs)), grad_shift
