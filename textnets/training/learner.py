"""One optimisation step, and the tensors that let another process take the next one."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import torch
from torch import Tensor

from textnets.errors import UserError
from textnets.models.network import Network
from textnets.training.communication import BYTES_PER_WEIGHT, exchange_rate, local_steps_for
from textnets.training.implementation_choice import (
    ImplementationChoice,
    choose_implementation,
    step_seconds,
)
from textnets.training.muon import Muon
from textnets.training.objectives import Gradients, Objective
from textnets.training.outer_steps import OuterOptimizer
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

PLACEMENT = "placement"  # in a checkpoint: the workers, the nodes and their local steps


class Learner(Protocol):
    implementation: ImplementationChoice
    guessing_loss: float
    local_steps: int

    @property
    def objective(self) -> Objective: ...

    def step(self, number: int, rate_factor: float = 1) -> Tensor:
        """Learns from batch `number`. Returns this worker's part of the batch's mean loss."""

    def synchronise(self) -> None:
        """Makes all workers hold the same model, for a validation or a checkpoint."""

    def state(self) -> dict[str, Tensor]:
        """All of the learner's tensors; the model's are named "model.*"."""

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": x.detach().cpu().contiguous() for name, x in tensors.items()}


def section(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    start = f"{prefix}."
    return {name.removeprefix(start): x for name, x in tensors.items() if name.startswith(start)}


def build_optimizer(model: Network, plan: Plan, group: WorkerGroup) -> torch.optim.Optimizer:
    groups = model.parameter_groups(plan.batch_size)
    decay = plan.settings.weight_decay
    if plan.settings.optimizer == "sgd":
        return torch.optim.SGD(
            groups, plan.lr, momentum=0.9, nesterov=True, weight_decay=decay, fused=True
        )
    if plan.settings.optimizer == "muon":
        if not (matrices := model.hidden_matrices()):
            raise UserError("This model cannot train with muon. Set train.optimizer=adam.")
        # Nodes repeat each other's iteration, because sharing it out would double their traffic.
        return Muon(matrices, model.rates_beside_muon(), plan.lr, decay, group.within_node())
    return torch.optim.AdamW(groups, plan.lr, weight_decay=decay, fused=True)


def recorded_local_steps(state: Mapping[str, Tensor], group: WorkerGroup) -> int | None:
    """Returns what a checkpoint's run chose, if it had as many workers and nodes."""
    workers, nodes, local_steps = state[PLACEMENT].tolist() if PLACEMENT in state else (0, 0, None)
    return local_steps if (workers, nodes) == (group.size, group.nodes) else None


def _local_steps(gradients: Gradients, weights: Sequence[Tensor]) -> int:
    plan, group = gradients.plan, gradients.group
    if group.nodes == 1:
        return 1
    if plan.settings.local_steps:
        return plan.settings.local_steps
    size = BYTES_PER_WEIGHT * sum(weight.numel() for weight in weights)
    slowest = max(group.from_each(min(step_seconds(gradients) for _ in range(2))))
    return local_steps_for(slowest, size / exchange_rate(group, size), plan.steps)


class GradientLearner:
    def __init__(self, objective: Objective, plan: Plan, group: WorkerGroup) -> None:
        self.objective, self.plan, self.group = objective, plan, group
        self.guessing_loss, model = objective.guessing_loss, objective.model
        self.gradients = Gradients(objective, plan, group)
        self.implementation = choose_implementation(self.gradients)
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.local_steps, self.outer = _local_steps(self.gradients, self.weights), None
        if self.local_steps > 1:
            group.copy_from_first(model.parameters())
            self.outer = OuterOptimizer(self.weights, group, self.local_steps)
        self.network = (group.within_node() if self.outer else group).parallel(model)
        self.optimizer = build_optimizer(model, plan, group)
        self.rates = [parameters["lr"] for parameters in self.optimizer.param_groups]

    def step(self, number: int, rate_factor: float = 1) -> Tensor:
        for parameters, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            parameters["lr"] = rate * rate_factor
        loss = self.gradients.compute(self.network, number)
        if limit := self.plan.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), limit)
        self.optimizer.step()
        if self.outer:
            self.outer.after(number + 1)
        return loss

    def synchronise(self) -> None:
        if self.outer:
            self.outer.average(self.optimizer)
        elif self.group.nodes > 1 and isinstance(self.optimizer, Muon):
            # Each node has rounded the iteration in its own way.
            self.group.copy_from_first([*self.weights, *self.optimizer.update_sizes()])

    def state(self) -> dict[str, Tensor]:
        tensors = prefixed("model", self.objective.model.state_dict())
        tensors |= prefixed("task", self.objective.state())
        for name, parameter in self.objective.model.named_parameters():
            tensors |= prefixed(f"optimizer.{name}", self.optimizer.state[parameter])
        if self.group.nodes > 1:
            tensors[PLACEMENT] = torch.tensor([self.group.size, self.group.nodes, self.local_steps])
        return tensors | (prefixed("outer", self.outer.state()) if self.outer else {})

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.objective.model.load_state_dict(section("model", state))
        self.objective.restore(section("task", state))
        if self.outer:
            self.outer.restore(section("outer", state))
        for name, parameter in self.objective.model.named_parameters():
            self.optimizer.state[parameter] = {
                key: x.to(parameter.device, copy=True)
                for key, x in section(f"optimizer.{name}", state).items()
            }
