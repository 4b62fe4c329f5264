"""The two things a model can learn here: the next byte, or a label."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import Columns, Ragged, Shards, take_rows
from textnets.kernels.precision import mixed_precision
from textnets.models.char_lm import CharLM
from textnets.models.classifier import Classifier
from textnets.models.lm_inference import document_bits
from textnets.training.batches import ByteLanes, RowBatches
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

INFERENCE_ROWS = 64


class Task(Protocol):
    @property
    def model(self) -> nn.Module: ...

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        """What `rows` of batch `number` add to that batch's mean loss."""

    def validate(self) -> dict[str, float]: ...

    def state(self) -> dict[str, Tensor]:
        """What carries from batch to batch, in a form that any number of workers can restore."""

    def restore(self, state: Mapping[str, Tensor]) -> None: ...


class NextByteObjective:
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

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        window = torch.from_numpy(np.ascontiguousarray(self.lanes.batch(number)[rows].T))
        window = window.to(self.group.device, non_blocking=True).long()
        # Copies, because the backward pass needs the state that the next line overwrites.
        state = self.hidden[rows].clone(), self.cell[rows].clone()
        logits, (self.hidden[rows], self.cell[rows]) = network(window[:-1], state)
        total = F.cross_entropy(logits.flatten(0, 1), window[1:].flatten(), reduction="sum")
        return total / self.plan.bytes_per_step

    def validate(self) -> dict[str, float]:
        mine = self.validation.take(
            range(len(self.validation))[self.group.share(len(self.validation))]
        )
        with mixed_precision(self.group.device):
            bits = self.group.sum(torch.tensor(document_bits(self.model, mine).sum()))
        return {"val_bits_per_byte": float(bits) / int((self.validation.lengths - 1).sum())}

    def state(self) -> dict[str, Tensor]:
        lanes = self.plan.batch_size
        return {
            name: self.group.join(getattr(self, name)[self.group.share(lanes)], lanes)
            for name in ("hidden", "cell")
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.hidden.copy_(state["hidden"])
        self.cell.copy_(state["cell"])


def input_batches(
    featurizer: Featurizer, columns: Columns, rows: range, device: torch.device
) -> Iterator[list[Tensor]]:
    for start in range(0, len(rows), INFERENCE_ROWS):
        part = take_rows([(columns, rows[start : start + INFERENCE_ROWS])])
        yield [tensor.to(device) for tensor in featurizer.tensors(part)]


class LabelObjective:
    def __init__(
        self,
        model: Classifier,
        featurizer: Featurizer,
        classes: int,
        shards: Shards[Columns],
        validation: Columns,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.featurizer, self.classes = model, featurizer, classes
        self.validation, self.plan, self.group = validation, plan, group
        self.batches = RowBatches(shards, plan.batch_size, plan.settings.seed)

    def examples(self, number: int, rows: slice) -> list[Tensor]:
        """The model's inputs, then the labels."""
        columns = self.batches.batch(number, rows)
        tensors = (
            *self.featurizer.tensors(columns),
            torch.from_numpy(columns["label"].values).long(),
        )
        return [tensor.to(self.group.device, non_blocking=True) for tensor in tensors]

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        *inputs, labels = self.examples(number, rows)
        return self.model.loss(network(*inputs).float(), labels) / self.plan.batch_size

    def validate(self) -> dict[str, float]:
        labels = torch.tensor(self.validation["label"].values).long()
        mine, device = range(len(labels))[self.group.share(len(labels))], self.group.device
        self.group.copy_buffers_from_first(self.model)
        self.model.eval()
        parts = [torch.zeros(0, self.classes, len(self.model.mix), device=device)]
        with torch.no_grad(), mixed_precision(device):
            for inputs in input_batches(self.featurizer, self.validation, mine, device):
                parts.append(self.model(*inputs).float())
        self.model.train()
        scores = self.group.join(torch.cat(parts), len(labels))
        if not scores.isfinite().all():
            return {"val_loss": float("nan")}
        known = labels >= 0  # a label that training never saw counts as a mistake
        self.model.calibrate(scores[known], labels[known])
        logits = self.model.logits(scores)
        return {
            "val_accuracy": float((logits.argmax(1) == labels).double().mean()),
            "val_loss": float(F.cross_entropy(logits[known], labels[known])),
        }

    def state(self) -> dict[str, Tensor]:
        return {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass
