"""One optimisation step, and the tensors that let another process take the next one."""

from collections.abc import Mapping
from typing import Protocol

import torch
from torch import Tensor

from textnets.errors import UserError
from textnets.models.network import Network
from textnets.training.implementation_choice import ImplementationChoice, choose_implementation
from textnets.training.muon import Muon
from textnets.training.objectives import Gradients, Objective
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup


class Learner(Protocol):
    implementation: ImplementationChoice
    guessing_loss: float

    @property
    def objective(self) -> Objective: ...

    def step(self, number: int, rate_factor: float = 1) -> Tensor:
        """Learns from batch `number`. Returns this worker's part of the batch's mean loss."""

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
        return Muon(matrices, model.rates_beside_muon(), plan.lr, decay, group)
    return torch.optim.AdamW(groups, plan.lr, weight_decay=decay, fused=True)


class GradientLearner:
    def __init__(self, objective: Objective, plan: Plan, group: WorkerGroup) -> None:
        self.objective, self.plan, self.group = objective, plan, group
        self.guessing_loss = objective.guessing_loss
        self.gradients = Gradients(objective, plan, group)
        self.implementation = choose_implementation(self.gradients)
        self.network = group.parallel(objective.model)
        self.optimizer = build_optimizer(objective.model, plan, group)
        self.rates = [parameters["lr"] for parameters in self.optimizer.param_groups]

    def step(self, number: int, rate_factor: float = 1) -> Tensor:
        for parameters, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            parameters["lr"] = rate * rate_factor
        loss = self.gradients.compute(self.network, number)
        if limit := self.plan.settings.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), limit)
        self.optimizer.step()
        return loss

    def state(self) -> dict[str, Tensor]:
        tensors = prefixed("model", self.objective.model.state_dict())
        tensors |= prefixed("task", self.objective.state())
        for name, parameter in self.objective.model.named_parameters():
            tensors |= prefixed(f"optimizer.{name}", self.optimizer.state[parameter])
        return tensors

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.objective.model.load_state_dict(section("model", state))
        self.objective.restore(section("task", state))
        for name, parameter in self.objective.model.named_parameters():
            self.optimizer.state[parameter] = {
                key: x.to(parameter.device, copy=True)
                for key, x in section(f"optimizer.{name}", state).items()
            }
