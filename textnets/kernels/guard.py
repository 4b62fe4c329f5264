"""Choosing among GPU paths at start-up: a path is used only if it agrees with the portable one."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

Kernel = Callable[..., tuple[Tensor, ...]]
TOLERANCE = 2e-2  # of bf16


def relative_error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.detach().double(), expected.detach().double()
    return float((found - expected).norm() / expected.norm().clamp(min=1e-30))


def _values_and_gradients(kernel: Kernel, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = kernel(*inputs)
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    gradients = torch.autograd.grad(outputs[0].float().square().sum(), wanted)
    return [tensor.detach().clone() for tensor in (*outputs, *gradients)]


def _seconds(kernel: Kernel, inputs: Sequence[Tensor]) -> float:
    start = time.perf_counter()
    for _ in range(3):
        _values_and_gradients(kernel, inputs)[-1].sum().item()  # .item() waits for the GPU
    return time.perf_counter() - start


def fastest_correct(
    portable: Kernel, candidates: Mapping[str, Callable[[], Kernel]], inputs: Sequence[Tensor]
) -> Kernel:
    """Builds each candidate, drops those that fail or disagree, and races the rest."""
    expected = _values_and_gradients(portable, inputs)
    correct = [portable]
    for name, build in candidates.items():
        try:
            kernel = build()
            error = torch.tensor(
                list(map(relative_error, _values_and_gradients(kernel, inputs), expected))
            ).max()
            if not error < TOLERANCE:
                raise ArithmeticError(f"it differs from the portable path by {error:.1e}")
        except Exception as failure:  # a compiler or driver can fail in any way
            logger.warning("Not using %s: %s", name, failure)
        else:
            correct.append(kernel)
    return min(correct, key=lambda kernel: _seconds(kernel, inputs))
