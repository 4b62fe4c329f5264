"""Two ways in which a GPU gives wrong gradients without a word, emulated on the CPU."""

import torch

from textnets.kernels import reference
from textnets.kernels.window import window_implementations


def emulate_cuda_graph(kernel, buffers):
    """As `torch.cuda.make_graphed_callables`, in the one respect that a CPU can show: the
    gradients come back in buffers that every replay writes over."""
    gradient_buffers = [torch.zeros_like(x) for x in buffers if x.requires_grad]

    class Replay(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            ctx.inputs = [x.detach().requires_grad_(x.requires_grad) for x in inputs]
            with torch.enable_grad():
                outputs = kernel(*ctx.inputs)
            ctx.output = outputs if torch.is_tensor(outputs) else outputs[0]
            return (
                outputs.detach() if torch.is_tensor(outputs) else tuple(x.detach() for x in outputs)
            )

        @staticmethod
        def backward(ctx, gradient, *_):
            wanted = [x for x in ctx.inputs if x.requires_grad]
            found = torch.autograd.grad(ctx.output, wanted, gradient)
            filled = (b.copy_(x).detach() for b, x in zip(gradient_buffers, found, strict=True))
            return tuple(next(filled) if x.requires_grad else None for x in ctx.inputs)

    return Replay.apply


def emulate_cudnn_under_autocast(x, hidden, cell, weights, _in_bf16=False):
    with torch.autocast("cpu", enabled=False):
        halves = [tensor.half() for tensor in (x, hidden, cell, *weights)]
        return tuple(state.float() for state in reference.lstm(*halves[:3], halves[3:]))


def plant_implementations(monkeypatch, **builders):
    """Leaves the language model its default kernel path and these."""

    def planted(*given):
        name, default = next(iter(window_implementations(*given).items()))
        return {name: default} | builders

    monkeypatch.setattr("textnets.models.lstm.network.window_implementations", planted)
