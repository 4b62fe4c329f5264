"""One batch's gradients, added up over this worker's micro-batches."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from textnets.training.objectives import Objective
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup


@dataclass(frozen=True)
class Gradients:
    objective: Objective
    plan: Plan
    group: WorkerGroup

    @property
    def micro_batches(self) -> list[slice]:
        mine = self.group.share(self.plan.batch_size)
        size = self.plan.settings.micro_batch_size or self.plan.batch_size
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
