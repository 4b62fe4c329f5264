"""Muon (Jordan et al. 2024) for a network's hidden matrices, and AdamW for the rest.

As in NorMuon (Li et al. 2025), each unit's updates are then brought to one size.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from textnets.kernels.compiled import int16
from textnets.kernels.precision import training_dtype
from textnets.training.worker_group import WorkerGroup

MOMENTUM, SIZE_MEMORY, ADAMS_BETAS = 0.9, 0.95, (0.9, 0.99)
QUINTIC = 3.4445, -4.7750, 2.0315
ITERATIONS = 3  # five learned no more here
ADAMS_SIZE = 0.2  # the root mean square of Adam's updates, so that both take like rates


Summed = Callable[[Tensor], Tensor]


def _alone(x: Tensor) -> Tensor:
    return x


def _plain_product(a: Tensor, b: Tensor, is_symmetric: bool = False) -> Tensor:
    return a @ b


def newton_schulz(wide: Tensor, summed: Summed = _alone) -> Tensor:
    """`wide` may be one worker's columns, if `summed` adds up all the workers' Gram matrices."""
    for _ in range(ITERATIONS):
        gram = summed(wide @ wide.T)
        # The linear term stays out of the factor, where bf16 would round it.
        factor = torch.addmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
        wide = torch.addmm(wide, factor, wide, beta=QUINTIC[0])
    return wide


def newton_schulz_on_gram(
    wide: Tensor, summed: Summed = _alone, product: Callable[..., Tensor] = _plain_product
) -> Tensor:
    """The same with only two products of full size. It needs more precision than bf16 has."""
    # All the square matrices are polynomials of the first, so their products are symmetric.
    symmetric = partial(product, is_symmetric=True)

    def polynomial(gram: Tensor) -> Tensor:
        factor = symmetric(gram, gram).mul_(QUINTIC[2]).add_(gram, alpha=QUINTIC[1])
        factor.diagonal().add_(QUINTIC[0])
        return factor

    gram = summed(symmetric(wide, wide.T))
    whole = factor = polynomial(gram)
    for _ in range(ITERATIONS - 1):
        gram = symmetric(symmetric(factor, gram), factor)
        factor = polynomial(gram)
        whole = symmetric(factor, whole)
    return product(whole, wide)


def orthogonalised(matrix: Tensor, group: WorkerGroup | None = None) -> Tensor:
    """Workers share out the columns, since a one-layer LSTM has only one large matrix to share.

    It computes in the run's precision. torch's Muon always takes bf16, which many CPUs emulate.
    """
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / matrix.norm().clamp(min=1e-7)
    product = int16.matmul if group and group.precision == "int16" else _plain_product
    iterate: Callable[..., Tensor] = partial(newton_schulz_on_gram, product=product)
    dtype = group.dtype if group else training_dtype(x.device)
    if x.is_cuda or dtype == torch.bfloat16:
        iterate, x = newton_schulz, x.to(dtype)
    if group and group.size > 1:
        mine, whole = group.share(x.shape[1]), x.new_zeros(x.shape)
        whole[:, mine] = iterate(x[:, mine], group.sum)
        x = group.sum(whole)
    else:
        x = iterate(x)
    return (x.T if is_tall else x).to(matrix.dtype)


class Muon(torch.optim.AdamW):
    def __init__(
        self,
        matrices: Sequence[Tensor],
        others: Mapping[Tensor, float],
        lr: float,
        decay: float,
        group: WorkerGroup | None = None,
    ) -> None:
        """`matrices` are (in, out), and `others` have their rates as multiples of `lr`."""
        rest = [
            {"params": [x], "lr": lr * share, "weight_decay": 0.0} for x, share in others.items()
        ]
        groups: list[dict[str, Any]] = [{"params": list(matrices)}, *rest]
        super().__init__(groups, lr, ADAMS_BETAS, weight_decay=decay, fused=True)
        self.workers = group

    def update_sizes(self) -> list[Tensor]:
        """Returns the part of the state that depends on the iteration."""
        return [self.state[matrix]["size"] for matrix in self.param_groups[0]["params"]]

    def _update(self, matrix: Tensor) -> Tensor:
        state, gradient = self.state[matrix], matrix.grad
        assert gradient is not None
        if not state:
            state |= {"momentum": torch.zeros_like(matrix), "size": torch.zeros_like(matrix[0])}
        state["momentum"].lerp_(gradient, 1 - MOMENTUM)
        update = orthogonalised(
            gradient.lerp(state["momentum"], MOMENTUM), self.workers
        )  # Nesterov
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
