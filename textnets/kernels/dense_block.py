"""A whole dense block (batch norm, ReLU, wide convolution, concatenate) as one autograd function.

A channel's batch statistics are the same for every later layer, so each channel is standardised
once, into one buffer, and a layer only applies its own scale and shift. The ReLU's input is
recomputed in the backward pass instead of stored (Pleiss et al. 2017).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from textnets.kernels import scaled_relu as portable_relu
from textnets.kernels import standardise
from textnets.kernels.compiled import products as compiled_products
from textnets.kernels.compiled import scaled_relu as compiled_relu
from textnets.kernels.compiled.amx import products as amx_products
from textnets.kernels.compiled.library import uses_amx
from textnets.kernels.fourier import Matmul
from textnets.kernels.precision import compute_dtype
from textnets.kernels.wide_conv import convolution_for

EPSILON = 1e-5
MOMENTUM = 0.1


class Layer(NamedTuple):
    scale: Tensor  # (in channels)
    shift: Tensor
    weight: Tensor  # (taps, growth, in channels)


def dense_block(
    x: Tensor,
    layers: Sequence[Layer],
    mean: Tensor,
    variance: Tensor,
    training: bool,
    compiled: bool = False,
) -> Tensor:
    """(length, batch, channels) to the standardised concatenation of `x` and every layer's output.

    `mean` and `variance` are the running statistics of all those channels; training updates them.
    """
    dtype = compute_dtype(x)
    compiled = compiled and dtype in compiled_relu.FORMATS
    parameters = [tensor.to(dtype) for layer in layers for tensor in layer]
    with torch.autocast(x.device.type, enabled=False):
        return _DenseBlock.apply(x.to(dtype), mean, variance, training, compiled, *parameters)


def _compiled_matmul(dtype: torch.dtype) -> Matmul:
    if dtype == torch.float32:
        return compiled_products.matmul
    return amx_products.matmul if uses_amx() else torch.matmul


def _layers(parameters: Sequence[Tensor]) -> list[Layer]:
    return [Layer(*parameters[at : at + 3]) for at in range(0, len(parameters), 3)]


class _DenseBlock(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        mean: Tensor,
        variance: Tensor,
        training: bool,
        compiled: bool,
        *parameters: Tensor,
    ) -> Tensor:
        layers = _layers(parameters)
        matmul = _compiled_matmul(x.dtype) if compiled else torch.matmul
        ctx.relu = compiled_relu if compiled else portable_relu
        taps = len(layers[0].weight)
        ctx.convolution = convolution_for(len(x), taps, x.dtype, x.device, matmul)
        ctx.training = training
        standard = x.new_empty(*x.shape[:2], len(mean))
        inverse_deviation = torch.empty_like(mean)

        def append(y: Tensor, start: int) -> None:
            new = slice(start, start + y.shape[2])
            centre, spread = mean[new], variance[new]
            if training:
                centre, spread = standardise.mean_and_variance(y)
                count = y.shape[0] * y.shape[1]
                mean[new].lerp_(centre, MOMENTUM)
                variance[new].lerp_(spread * (count / max(count - 1, 1)), MOMENTUM)
            inverse_deviation[new] = (spread + EPSILON).rsqrt()
            standardise.forward(y, centre, inverse_deviation[new], standard[..., new])

        append(x.contiguous(), 0)
        operands = []
        for scale, shift, weight in layers:
            y, *needed = ctx.convolution.forward(ctx.relu.forward(standard, scale, shift), weight)
            if any(ctx.needs_input_grad):
                operands += needed
            append(y, len(scale))
        ctx.parameter_count = len(parameters)
        ctx.save_for_backward(standard, inverse_deviation, *parameters, *operands)
        return standard

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        standard, inverse_deviation, *saved = ctx.saved_tensors
        layers, operands = _layers(saved[: ctx.parameter_count]), saved[ctx.parameter_count :]
        grad = grad_output.clone(memory_format=torch.contiguous_format)

        def before_standardising(channels: slice) -> Tensor:
            arriving, gain = grad[..., channels], inverse_deviation[channels]
            if ctx.training:
                return standardise.backward(arriving, standard[..., channels], gain)
            return (arriving * gain).to(grad.dtype)

        grad_parameters: list[Tensor] = []
        for index, (scale, shift, weight) in reversed(list(enumerate(layers))):
            width = len(scale)
            # Only later layers read this layer's channels, so their gradient is complete by now.
            grad_y = before_standardising(slice(width, width + weight.shape[1]))
            grad_active, grad_weight = ctx.convolution.backward(
                grad_y, *operands[2 * index : 2 * index + 2]
            )
            grad_scale, grad_shift = ctx.relu.backward(standard, scale, shift, grad_active, grad)
            grad_parameters[:0] = grad_scale, grad_shift, grad_weight
        grad_x = before_standardising(slice(0, len(layers[0].scale)))
        return grad_x, None, None, None, None, *grad_parameters
