"""What the loop asks of a task: each batch's loss, and the validators that give its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from textnets.models.network import Network
from textnets.training.batches import Prefetcher
from textnets.training.loss_terms import Batch, all_loss_terms
from textnets.training.plan import Plan

Validator = Callable[[Any], dict[str, float]]  # from the network to named metrics, on every worker
Forward = tuple[list[Tensor], Tensor, Tensor]  # a batch's inputs, targets and outputs
BatchBuilder = Callable[[int, slice], list[Tensor]]


class Objective(ABC):
    validators: list[Validator]
    guessing_loss: float  # of a model that gives every answer the same score

    model: Network
    plan: Plan

    @abstractmethod
    def forward(self, network: nn.Module, number: int, rows: slice) -> Forward:
        """Runs `network`, which may wrap the model for DDP, on `rows` of batch `number`."""

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        """Returns what `rows` of batch `number` add to that batch's mean loss."""
        with self.model.recording_sites() as sites:
            batch = Batch(*self.forward(network, number, rows), sites)
        total = self.model.loss(batch.outputs, batch.targets)
        for name, weight in self.plan.loss_weights.items():
            total = total + weight * all_loss_terms()[name].compute(self.model, batch)
        return total / self.plan.units_per_step

    def state(self) -> dict[str, Tensor]:
        """Returns the state for a checkpoint, in a form that any number of workers can restore."""
        return {}

    def snapshot(self) -> dict[str, Tensor]:
        """Returns this worker's state without communicating with other workers."""
        return {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        return


def validate(objective: Objective) -> dict[str, float]:
    return {
        name: metric
        for validator in objective.validators
        for name, metric in validator(objective.model).items()
    }


def ahead_of_gpu(build: BatchBuilder, device: torch.device) -> BatchBuilder:
    """On a CPU, the thread would only take a core from the step."""
    return build if device.type == "cpu" else Prefetcher(build)
