"""Muon (Jordan et al. 2024) for a network's hidden matrices, and AdamW for the rest.

As in NorMuon (Li et al. 2025), each unit's updates are then brought to one size.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from textnets.kernels.precision import training_dtype

MOMENTUM, SIZE_MEMORY, ADAMS_BETAS = 0.9, 0.95, (0.9, 0.99)
QUINTIC = 3.4445, -4.7750, 2.0315
ITERATIONS = 3  # five learned no more here
ADAMS_SIZE = 0.2  # the root mean square of Adam's updates, so that both take like rates


def _polynomial(gram: Tensor) -> Tensor:
    a, b, c = QUINTIC
    factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
    factor.diagonal().add_(a)
    return factor


def newton_schulz(wide: Tensor) -> Tensor:
    for _ in range(ITERATIONS):
        wide = _polynomial(wide @ wide.T) @ wide
    return wide


def newton_schulz_on_gram(wide: Tensor) -> Tensor:
    """The same with only two products of full size. It needs float32."""
    gram = wide @ wide.T
    whole = factor = _polynomial(gram)
    for _ in range(ITERATIONS - 1):
        gram = factor @ gram @ factor
        factor = _polynomial(gram)
        whole = factor @ whole
    return whole @ wide


def orthogonalised(matrix: Tensor) -> Tensor:
    """torch's own Muon always computes in bf16, which many CPUs only emulate."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / matrix.norm().clamp(min=1e-7)
    x = newton_schulz(x.to(training_dtype(x.device))) if x.is_cuda else newton_schulz_on_gram(x)
    return (x.T if is_tall else x).to(matrix.dtype)


class Muon(torch.optim.AdamW):
    def __init__(
        self, matrices: Sequence[Tensor], others: Mapping[Tensor, float], lr: float, decay: float
    ) -> None:
        """`matrices` are (in, out), and `others` have their rates as multiples of `lr`."""
        rest = [
            {"params": [x], "lr": lr * share, "weight_decay": 0.0} for x, share in others.items()
        ]
        groups: list[dict[str, Any]] = [{"params": list(matrices)}, *rest]
        super().__init__(groups, lr, ADAMS_BETAS, weight_decay=decay, fused=True)

    def _update(self, matrix: Tensor) -> Tensor:
        state, gradient = self.state[matrix], matrix.grad
        assert gradient is not None
        if not state:
            state |= {"momentum": torch.zeros_like(matrix), "size": torch.zeros_like(matrix[0])}
        state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        update = orthogonalised(gradient.lerp(state["momentum"], MOMENTUM))  # Nesterov
        squares = update.square().mean(0)
        evening = (state["size"].lerp_(squares, 1 - SIZE_MEMORY) + 1e-20).rsqrt()
        same_norm = (squares.sum() / (squares * evening.square()).sum().clamp(min=1e-20)).sqrt()
        return update.mul_(evening * same_norm)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        every = self.param_groups
        first, *self.param_groups = every
        try:
            super().step()
        finally:
            self.param_groups = every
        for matrix in first["params"]:
            rate = first["lr"] * ADAMS_SIZE * max(matrix.shape) ** 0.5
            matrix.mul_(1 - first["lr"] * first["weight_decay"])
            matrix.sub_(self._update(matrix), alpha=rate)
