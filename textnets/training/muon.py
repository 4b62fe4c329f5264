"""Muon (Jordan et al. 2024) for a network's hidden matrices, and AdamW for the rest."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAMS_SIZE = 0.2  # the root mean square of Adam's updates, so that both take the same rate


def orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz, in float32: torch's own Muon uses bf16, which many CPUs only emulate."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / matrix.norm().clamp(min=1e-7)
    a, b, c = QUINTIC
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if is_tall else x


class Muon(torch.optim.AdamW):
    def __init__(
        self, groups: Iterable[dict[str, Any]], lr: float, decay: float, matrices: Sequence[Tensor]
    ) -> None:
        own = set(matrices)
        rest = [
            group | {"params": [p for p in group["params"] if p not in own]} for group in groups
        ]
        super().__init__([{"params": list(matrices)}, *rest], lr, weight_decay=decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        every = self.param_groups
        first, *self.param_groups = every
        try:
            super().step()
        finally:
            self.param_groups = every
        for matrix in first["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            update = orthogonalised(matrix.grad.lerp(momentum, MOMENTUM))  # Nesterov
            matrix.mul_(1 - first["lr"] * first["weight_decay"])
            matrix.sub_(update, alpha=first["lr"] * ADAMS_SIZE * max(matrix.shape) ** 0.5)
