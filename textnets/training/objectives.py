"""What the loop asks of a task: each batch's loss, and the validators that give its metrics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from textnets.models.network import Network
from textnets.training.batches import Prefetcher

Validator = Callable[[Any], dict[str, float]]  # from the network to named metrics, on every worker
BatchBuilder = Callable[[int, slice], list[Tensor]]


class Objective(ABC):
    validators: list[Validator]
    guessing_loss: float  # of a model that gives every answer the same score

    model: Network

    @abstractmethod
    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        """What `rows` of batch `number` add to that batch's mean loss."""

    def state(self) -> dict[str, Tensor]:
        """What a checkpoint holds of it, in a form that any number of workers can restore."""
        return {}

    def snapshot(self) -> dict[str, Tensor]:
        """The same for this worker alone, which needs no word with the others."""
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
