"""DiLoCo (Douillard et al. 2023): each node trains alone, and the nodes meet now and then.

At a meeting, their mean change of the weights is the gradient for one step of Nesterov's method.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from textnets.training.worker_group import WorkerGroup

RATE, MOMENTUM = 1.0, 0.5
BUFFER = "momentum_buffer"


class OuterOptimizer:
    def __init__(self, weights: Sequence[Tensor], group: WorkerGroup) -> None:
        self.weights, self.group = [weight.detach() for weight in weights], group
        self.shared = self._flat()  # the weights that all nodes had after the last outer step
        self.nesterov = torch.optim.SGD([self.shared], RATE, MOMENTUM, nesterov=True)
        self.nesterov.state[self.shared][BUFFER] = torch.zeros_like(self.shared)

    def _flat(self) -> Tensor:
        return torch.cat([weight.flatten() for weight in self.weights])

    def _set_weights(self, flat: Tensor) -> None:
        parts = flat.split([weight.numel() for weight in self.weights])
        for weight, part in zip(self.weights, parts, strict=True):
            weight.copy_(part.view_as(weight))

    def _mean_change(self) -> Tensor:
        """A node counts once for each of its workers, as its share of the batch does."""
        return self.group.sum((self.shared - self._flat()).bfloat16()).float() / self.group.size

    def step(self) -> None:
        self.shared.grad = self._mean_change()
        self.nesterov.step()
        self.shared.grad = None
        self._set_weights(self.shared)

    def average(self, inner: torch.optim.Optimizer) -> None:
        """Gives all nodes the same weights and inner state, so that one checkpoint serves all."""
        self._set_weights(self.shared - self._mean_change())
        for weight in (x for own in inner.param_groups for x in own["params"]):
            for _, x in sorted(inner.state[weight].items()):
                if x.ndim:  # The count of steps is the same everywhere.
                    x.copy_(self.group.sum(x) / self.group.size)

    def state(self) -> dict[str, Tensor]:
        return {"shared": self.shared, "momentum": self.nesterov.state[self.shared][BUFFER]}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """A run that has so far used DDP has no state, and starts from its restored weights."""
        self.shared.copy_(self._flat())
        for name, x in state.items():
            self.state()[name].copy_(x)
