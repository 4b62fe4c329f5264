"""The unlearned half of a batch norm on (length, batch, channels), each way, in portable torch."""

import torch
from torch import Tensor

from textnets.kernels.precision import exact_dtype


def channel_sums(x: Tensor) -> Tensor:
    # Two stages: the first runs over long contiguous rows, however few the channels are.
    return x.sum(0, dtype=exact_dtype(x.dtype)).sum(0)


def _channel_means(x: Tensor) -> Tensor:
    return channel_sums(x) / (x.shape[0] * x.shape[1])


def mean_and_variance(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = _channel_means(x)
    return mean, _channel_means((x - mean).square_())


def forward(x: Tensor, mean: Tensor, inverse_deviation: Tensor, out: Tensor) -> None:
    torch.mul(x - mean, inverse_deviation, out=out)


def backward(grad: Tensor, standard: Tensor, inverse_deviation: Tensor) -> Tensor:
    """For statistics that came from this batch."""
    along_output = _channel_means(grad * standard)
    exact = (grad - _channel_means(grad)).addcmul_(standard, along_output, value=-1)
    return (exact * inverse_deviation).to(grad.dtype)
