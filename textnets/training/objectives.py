"""A task on a corpus: each batch's loss, and the validators that give the task's figures."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import Columns, Ragged, Shards, take_rows
from textnets.models.classifier import Classifier
from textnets.models.lm_inference import document_bits
from textnets.models.lm_network import CharLM
from textnets.models.network import INFERENCE_ROWS, Network
from textnets.training.batches import ByteLanes, Prefetcher, RowBatches
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

Validator = Callable[[Any], dict[str, float]]  # from the network to named figures, on every worker
BatchBuilder = Callable[[int, slice], list[Tensor]]


class Objective(Protocol):
    validators: list[Validator]
    guessing_loss: float  # of a model that gives every answer the same score

    @property
    def model(self) -> Network: ...

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        """What `rows` of batch `number` add to that batch's mean loss."""

    def state(self) -> dict[str, Tensor]:
        """What carries from batch to batch, in a form that any number of workers can restore."""

    def snapshot(self) -> dict[str, Tensor]:
        """The same for this worker alone, which needs no word with the others."""

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


def validate(objective: Objective) -> dict[str, float]:
    return {
        name: figure
        for validator in objective.validators
        for name, figure in validator(objective.model).items()
    }


def ahead_of_gpu(build: BatchBuilder, device: torch.device) -> BatchBuilder:
    """On a CPU, the thread would only take a core from the step."""
    return build if device.type == "cpu" else Prefetcher(build)


class NextByteObjective:
    guessing_loss = math.log(256)

    def __init__(
        self,
        model: CharLM,
        shards: Shards[Ragged],
        validation: Ragged,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.validation, self.plan, self.group = model, validation, plan, group
        self.lanes = ByteLanes(
            shards, plan.batch_size, plan.settings.seq_length, plan.settings.seed
        )
        self.hidden, self.cell = model.initial_state(plan.batch_size)
        self.batch = ahead_of_gpu(self._window, group.device)
        self.validators: list[Validator] = [self._task_figures]

    def _window(self, number: int, rows: slice) -> list[Tensor]:
        return [torch.from_numpy(np.ascontiguousarray(self.lanes.batch(number)[rows].T))]

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        window = self.group.send(*self.batch(number, rows)).long()
        # Copies, because the backward pass needs the state that the next line overwrites.
        state = self.hidden[rows].clone(), self.cell[rows].clone()
        logits, (self.hidden[rows], self.cell[rows]) = network(window[:-1], state)
        return self.model.loss(logits, window[1:]) / self.plan.bytes_per_step

    def _task_figures(self, model: CharLM) -> dict[str, float]:
        mine = self.validation.take(
            range(len(self.validation))[self.group.share(len(self.validation))]
        )
        with self.group.autocast():
            bits = self.group.sum(torch.tensor(document_bits(model, mine).sum()))
        return self.plan.task.figures_of(float(bits), int((self.validation.lengths - 1).sum()))

    def state(self) -> dict[str, Tensor]:
        lanes = self.plan.batch_size
        return {
            name: self.group.join(getattr(self, name)[self.group.share(lanes)], lanes)
            for name in ("hidden", "cell")
        }

    def snapshot(self) -> dict[str, Tensor]:
        return {"hidden": self.hidden.clone(), "cell": self.cell.clone()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.hidden.copy_(state["hidden"])
        self.cell.copy_(state["cell"])


def targets_of(labels: Ragged, classes: int, multi_label: bool) -> Tensor:
    """Class numbers, or rows of 0 and 1 without the labels that training never saw."""
    numbers = torch.tensor(labels.values).long()
    if not multi_label:
        return numbers
    targets = torch.zeros(len(labels), classes + 1)
    targets[np.repeat(np.arange(len(labels)), labels.lengths), numbers] = 1
    return targets[:, :-1]


class LabelObjective:
    def __init__(
        self,
        model: Classifier,
        featurizer: Featurizer,
        classes: int,
        shards: Shards[Columns],
        validation: Columns | None,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.featurizer, self.classes = model, featurizer, classes
        self.shards, self.validation, self.plan, self.group = shards, validation, plan, group
        self.batches = RowBatches(shards, plan.batch_size, plan.settings.seed)
        self.batch = ahead_of_gpu(self._examples, group.device)
        any_label = self._targets({"label": Ragged.of([np.zeros(1)], np.int32)})
        self.guessing_loss = float(model.loss(torch.zeros(1, classes, len(model.mix)), any_label))
        self.validators: list[Validator] = [self._task_figures]

    def _targets(self, columns: Columns) -> Tensor:
        return targets_of(columns["label"], self.classes, self.model.multi_label)

    def _examples(self, number: int, rows: slice) -> list[Tensor]:
        """The model's inputs, then the labels."""
        columns = self.batches.batch(number, rows)
        return [*self.featurizer.tensors(columns), self._targets(columns)]

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        *inputs, labels = map(self.group.send, self.batch(number, rows))
        return self.model.loss(network(*inputs).float(), labels) / self.plan.batch_size

    def held_out_scores(self) -> Tensor:
        assert self.validation
        model, count = self.model, len(self.validation["label"])
        mine = range(count)[self.group.share(count)]
        self.group.copy_buffers_from_first(model)
        model.eval()
        parts = [torch.zeros(0, self.classes, len(model.mix), device=self.group.device)]
        with torch.no_grad(), self.group.autocast():
            for start in range(0, len(mine), INFERENCE_ROWS):
                rows = take_rows([(self.validation, mine[start : start + INFERENCE_ROWS])])
                parts.append(model(*map(self.group.send, self.featurizer.tensors(rows))).float())
        model.train()
        return self.group.join(torch.cat(parts), count)

    def calibrated_figures(self, scores: Tensor, labels: Tensor) -> dict[str, float]:
        """Also calibrates the model, which needs the same scores."""
        model = self.model
        if not scores.isfinite().all():
            return {"val_loss": float("nan")}
        if not model.multi_label:
            model.calibrate(scores[labels >= 0], labels[labels >= 0])
            return self.plan.task.figures_of(model.logits(scores), labels)
        model.calibrate(scores, labels)
        chosen = model.chosen(model.probabilities(scores))
        return self.plan.task.figures_of(model.logits(scores), labels, chosen)

    def _task_figures(self, _model: Classifier) -> dict[str, float]:
        assert self.validation
        return self.calibrated_figures(self.held_out_scores(), self._targets(self.validation))

    def state(self) -> dict[str, Tensor]:
        return {}

    snapshot = state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass
