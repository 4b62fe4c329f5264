"""The functions of the portable `standardise`, with no temporary of the input's size."""

import torch
from torch import Tensor

from textnets.kernels.compiled.library import address, call
from textnets.kernels.compiled.products import matrices


def _by_rows(*tensors: Tensor) -> list[object]:
    assert all(
        x.shape == tensors[0].shape and (x.stride(2) == 1 or x.shape[2] == 1) for x in tensors
    )
    return list(map(matrices, tensors))


def _centred_means(a: Tensor, b: Tensor, centre: Tensor) -> Tensor:
    sums = a.new_zeros(len(a), 2, a.shape[2])
    call("centred_sums", *_by_rows(a, b), address(centre), address(sums))
    return sums.sum(0).div_(a.shape[0] * a.shape[1])


def mean_and_variance(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = _centred_means(x, x, x.new_zeros(x.shape[2]))[0]
    return mean, _centred_means(x, x, mean)[1]


def forward(x: Tensor, mean: Tensor, inverse_deviation: Tensor, out: Tensor) -> None:
    by_channel = mean, torch.zeros_like(mean), inverse_deviation
    call("scaled_residual", *_by_rows(x, x, out), *map(address, by_channel))


def backward(grad: Tensor, standard: Tensor, inverse_deviation: Tensor) -> Tensor:
    mean, along_output = _centred_means(grad, standard, torch.zeros_like(inverse_deviation))
    out, by_channel = grad.new_empty(grad.shape), (mean, along_output, inverse_deviation)
    call("scaled_residual", *_by_rows(grad, standard, out), *map(address, by_channel))
    return out
