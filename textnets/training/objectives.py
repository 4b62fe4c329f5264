"""What the loop asks of a task: each batch's loss and gradients, and the validators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textnets.models.network import Network
from textnets.training.batches import Prefetcher
from textnets.training.loss_terms import Batch, all_loss_terms
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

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


@dataclass(frozen=True)
class Gradients:
    objective: Objective
    plan: Plan
    group: WorkerGroup

    @property
    def micro_batches(self) -> list[slice]:
        mine = self.group.share(self.plan.batch_size)
        size = self.plan.micro_batch_size
        starts = range(mine.start, mine.stop, size)
        return [slice(start, min(start + size, mine.stop)) for start in starts]

    def _seed_dropout(self, number: int) -> None:
        """From the step and not from a stream, so that a resumed run draws the same masks."""
        seed = hash((self.plan.settings.seed, number, self.group.rank))
        torch.default_generator.manual_seed(seed)
        if self.group.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def compute(self, network: nn.Module, number: int) -> Tensor:
        """Fills `.grad` from batch `number`. Returns this worker's part of its mean loss."""
        self._seed_dropout(number)
        network.zero_grad()
        losses, micro_batches = [], self.micro_batches
        for rows in micro_batches:
            waiting = isinstance(network, DistributedDataParallel) and rows != micro_batches[-1]
            with network.no_sync() if waiting else nullcontext():  # type: ignore[operator]
                with self.group.autocast():
                    loss = self.objective.loss(network, number, rows)
                (loss * self.group.size).backward()  # DDP averages, and the parts must add up
            losses.append(loss.detach())
        return torch.stack(losses).sum()
