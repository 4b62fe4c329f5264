"""The plain LSTM through oneDNN or cuDNN."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

from textnets.kernels.precision import exact_dtype


def vendor_lstm(
    x: Tensor, hidden: Tensor, cell: Tensor, weights: Sequence[Tensor], in_bf16: bool = False
) -> tuple[Tensor, Tensor]:
    """Every hidden state and the last cell state. `weights` are in `nn.LSTM`'s order.

    It ignores autocast, under which cuDNN runs in fp16 whatever format was asked for. The
    gradients of a mean loss underflow in that. `in_bf16` is for oneDNN, which has that format.
    """
    dtype = torch.bfloat16 if in_bf16 else exact_dtype(x.dtype)
    with torch.autocast(x.device.type, enabled=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        hiddens, _, cells = torch.lstm(
            x.to(dtype),
            [state[None].to(dtype).contiguous() for state in (hidden, cell)],
            [weight.to(dtype) for weight in weights],
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=False,
            batch_first=False,
        )
    return hiddens, cells[0]
