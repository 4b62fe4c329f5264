"""DiLoCo (Douillard et al. 2023): each node trains alone, and the nodes meet now and then.

At a meeting, their mean change of the weights is the gradient for one step of Nesterov's method.
The changes are sent a few steps ahead, and the nodes train on while they travel.
"""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from textnets.training.communication import travelling_steps
from textnets.training.worker_group import WorkerGroup

BUFFER = "momentum_buffer"


class OuterOptimizer:
    def __init__(self, weights: Sequence[Tensor], group: WorkerGroup, local_steps: int) -> None:
        self.weights, self.group = [weight.detach() for weight in weights], group
        self.local_steps = local_steps
        self.shared = self._flat()  # the weights that all nodes agreed on in the last outer step
        # Averaging shortens the changes by about the root of their number. This restores them.
        momentum = 1 - group.nodes**-0.5
        self.nesterov = torch.optim.SGD([self.shared], 1.0, momentum, nesterov=True)
        self.nesterov.state[self.shared][BUFFER] = torch.zeros_like(self.shared)
        # The weights whose change is travelling, and a function that waits for the nodes' mean.
        self._sent: tuple[Tensor, Callable[[], Tensor]] | None = None

    def _flat(self) -> Tensor:
        return torch.cat([weight.flatten() for weight in self.weights])

    def _set_weights(self, flat: Tensor) -> None:
        parts = flat.split([weight.numel() for weight in self.weights])
        for weight, part in zip(self.weights, parts, strict=True):
            weight.copy_(part.view_as(weight))

    def _start_mean(self, x: Tensor) -> Callable[[], Tensor]:
        """A node counts once for each of its workers, as its share of the batch does."""
        total = self.group.start_sum(x.bfloat16())
        return lambda: total().float() / self.group.size

    def _meet(self) -> None:
        if not self._sent:
            return
        (sent, mean_change), self._sent = self._sent, None
        self.shared.grad = mean_change()
        self.nesterov.step()
        self.shared.grad = None
        # What this node has learned since is kept, and travels next time.
        self._set_weights(self._flat().sub_(sent).add_(self.shared))

    def after(self, steps_done: int) -> None:
        until_meeting = -steps_done % self.local_steps
        if until_meeting == travelling_steps(self.local_steps):
            self._sent = (now := self._flat()), self._start_mean(self.shared - now)
        if until_meeting == 0:
            self._meet()

    def average(self, inner: torch.optim.Optimizer) -> None:
        """Gives all nodes the same weights and inner state, so that one checkpoint serves all."""
        self._meet()
        self._set_weights(self.shared - self._start_mean(self.shared - self._flat())())
        for weight in (x for own in inner.param_groups for x in own["params"]):
            for _, x in sorted(inner.state[weight].items()):
                if x.ndim:  # The count of steps is the same everywhere.
                    x.copy_(self._start_mean(x)())

    def state(self) -> dict[str, Tensor]:
        return {"shared": self.shared, "momentum": self.nesterov.state[self.shared][BUFFER]}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """A run that has so far used DDP has no state, and starts from its restored weights."""
        self.shared.copy_(self._flat())
        for name, x in state.items():
            self.state()[name].copy_(x)
