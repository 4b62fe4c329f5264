"""The two functions of the portable `gates`, each as one pass over memory."""

from torch import Tensor

from textnets.kernels.compiled.library import address, call


def forward(*tensors: Tensor) -> None:
    call("gates_forward", *tensors[1].shape, *map(address, tensors))


def backward(*tensors: Tensor) -> None:
    call("gates_backward", *tensors[1].shape, *map(address, tensors))
