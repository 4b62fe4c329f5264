"""The two functions of the portable `scaled_relu`, each as one pass over memory."""

from torch import Tensor

from textnets.kernels.compiled.library import address, call


def forward(standard: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    active = standard.new_empty(*standard.shape[:2], len(scale))
    tensors = standard, scale, shift, active
    call("scaled_relu_forward", *standard.shape, len(scale), *map(address, tensors))
    return active


def backward(
    standard: Tensor, scale: Tensor, shift: Tensor, grad_active: Tensor, grad_standard: Tensor
) -> tuple[Tensor, Tensor]:
    sums = standard.new_zeros(len(standard), 2, len(scale))
    tensors = standard, scale, shift, grad_active, grad_standard, sums
    call("scaled_relu_backward", *standard.shape, len(scale), *map(address, tensors))
    grad_scale, grad_shift = sums.sum(0)
    return grad_scale, grad_shift
