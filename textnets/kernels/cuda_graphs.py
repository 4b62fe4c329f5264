"""A function of tensors as a CUDA graph, forward and backward."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

Kernel = Callable[..., Any]


def _with_own_gradient(x: Tensor) -> Tensor:
    """A graph returns gradients in buffers that its next replay overwrites. Uncopied, `.grad`
    becomes that buffer, and two micro-batches add up to twice the second."""
    if x.requires_grad:
        x = x.view_as(x)
        x.register_hook(torch.clone)
    return x


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """A dead graph is a reference cycle, and freeing one during a capture breaks that capture."""
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def graphed(kernel: Kernel, inputs: tuple[Any, ...]) -> Kernel:
    if inputs[0] is None:  # a graph takes only tensors
        of_tensors = graphed(partial(kernel, None), inputs[1:])
        return lambda _tokens, *given: of_tensors(*given)
    # The graph holds only the kernel, so DDP's hooks fire outside it as usual. It keeps its
    # sample inputs as buffers, so it needs copies of its own.
    buffers = tuple(x.detach().clone().requires_grad_(x.requires_grad) for x in inputs)
    with without_garbage_collection():
        replay = cast(Kernel, torch.cuda.make_graphed_callables(kernel, buffers))
    return lambda *given: replay(*map(_with_own_gradient, given))


def graphed_module(module: nn.Module, x: Tensor) -> Callable[[Tensor], Tensor]:
    """For inputs shaped like `x`, in training. Its buffers must stay where they are."""
    parameters = dict(module.named_parameters())

    def kernel(x: Tensor, *weights: Tensor) -> Tensor:
        return torch.func.functional_call(module, dict(zip(parameters, weights, strict=True)), x)

    replay = graphed(kernel, (x, *parameters.values()))
    return lambda x: replay(x, *parameters.values())
