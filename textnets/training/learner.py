"""One optimisation step, and the tensors that let another process take the next one."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from textnets.errors import RunError
from textnets.kernels.precision import mixed_precision
from textnets.models.classifier import Classifier
from textnets.training.objectives import Task
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup


class Learner(Protocol):
    @property
    def task(self) -> Task: ...

    def step(self, number: int) -> Tensor:
        """Learns from batch `number`. Returns this worker's part of the batch's mean loss."""

    def state(self) -> dict[str, Tensor]:
        """All of the learner's tensors; the model's are named "model.*"."""

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": x.detach().cpu().contiguous() for name, x in tensors.items()}


def section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in tensors.items() if name.startswith(start)}


def build_optimizer(model: torch.nn.Module, plan: Plan) -> torch.optim.Optimizer:
    groups = (
        model.parameter_groups(plan.batch_size)
        if isinstance(model, Classifier)
        else [{"params": list(model.parameters())}]
    )
    decay = plan.settings.weight_decay
    if plan.settings.optimizer == "sgd":
        return torch.optim.SGD(
            groups, plan.lr, momentum=0.9, nesterov=True, weight_decay=decay, fused=True
        )
    return torch.optim.AdamW(groups, plan.lr, weight_decay=decay, fused=True)


class GradientLearner:
    def __init__(self, task: Task, plan: Plan, group: WorkerGroup) -> None:
        self.task, self.plan, self.group = task, plan, group
        self.network = group.parallel(task.model)
        self.optimizer = build_optimizer(task.model, plan)
        self.rates = [parameters["lr"] for parameters in self.optimizer.param_groups]
        mine = group.share(plan.batch_size)
        size = plan.settings.micro_batch_size or plan.batch_size
        self.micro_batches = [
            slice(start, min(start + size, mine.stop))
            for start in range(mine.start, mine.stop, size)
        ]

    def _seed_dropout(self, number: int) -> None:
        """From the step and not from a stream, so that a resumed run draws the same masks."""
        seed = hash((self.plan.settings.seed, number, self.group.rank))
        torch.default_generator.manual_seed(seed)
        if self.group.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _accumulate(self, number: int, rows: slice) -> Tensor:
        network = self.network
        waiting = isinstance(network, DistributedDataParallel) and rows != self.micro_batches[-1]
        with network.no_sync() if waiting else nullcontext():  # type: ignore[operator]
            with mixed_precision(self.group.device):
                loss = self.task.loss(network, number, rows)
            (loss * self.group.size).backward()  # DDP averages, and the parts must add up
        return loss.detach()

    def step(self, number: int) -> Tensor:
        self._seed_dropout(number)
        for parameters, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            parameters["lr"] = rate * self.plan.rate_factor(number)
        self.optimizer.zero_grad()
        try:
            loss = torch.stack(
                [self._accumulate(number, rows) for rows in self.micro_batches]
            ).sum()
            if self.plan.settings.clip_norm:
                torch.nn.utils.clip_grad_norm_(
                    self.network.parameters(), self.plan.settings.clip_norm
                )
            self.optimizer.step()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            rows = self.micro_batches[0].stop - self.micro_batches[0].start
            raise RunError(
                f"Out of memory with {rows} rows at a time on {self.group.device}. Lower "
                f"train.micro_batch_size (try {max(rows // 2, 1)}), which keeps the global batch, "
                "or make the model smaller."
            ) from error
        return loss

    def state(self) -> dict[str, Tensor]:
        tensors = prefixed("model", self.task.model.state_dict())
        tensors |= prefixed("task", self.task.state())
        for name, parameter in self.task.model.named_parameters():
            tensors |= prefixed(f"optimizer.{name}", self.optimizer.state[parameter])
        return tensors

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.task.model.load_state_dict(section("model", state))
        self.task.restore(section("task", state))
        for name, parameter in self.task.model.named_parameters():
            self.optimizer.state[parameter] = {
                key: x.to(parameter.device, copy=True)
                for key, x in section(f"optimizer.{name}", state).items()
            }


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU's allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        "can't allocate memory" in str(error)
    )
