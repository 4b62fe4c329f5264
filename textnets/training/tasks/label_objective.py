"""A classifier's batches, loss and validation."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import FeatureColumns, Ragged, Shards, take_rows
from textnets.models.classifier import Classifier
from textnets.models.network import INFERENCE_ROWS
from textnets.training.batches import RowBatches
from textnets.training.loop import TOLERANCE
from textnets.training.objectives import Forward, Objective, Validator, ahead_of_gpu
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

STATISTICS_ROWS = 256  # Each gives batch norm a value at every position, so these are enough.


def label_targets(labels: Ragged, classes: int, multi_label: bool) -> Tensor:
    """Class numbers, or rows of 0 and 1 without the labels that training never saw."""
    numbers = torch.tensor(labels.values).long()
    if not multi_label:
        return numbers
    targets = torch.zeros(len(labels), classes + 1)
    targets[np.repeat(np.arange(len(labels)), labels.lengths), numbers] = 1
    return targets[:, :-1]


class LabelObjective(Objective):
    model: Classifier

    def __init__(
        self,
        model: Classifier,
        featurizer: Featurizer,
        classes: int,
        shards: Shards[FeatureColumns],
        validation: FeatureColumns | None,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.featurizer, self.classes = model, featurizer, classes
        self.shards, self.validation, self.plan, self.group = shards, validation, plan, group
        mine = group.share(plan.batch_size)
        self.batches = RowBatches(shards, plan.batch_size, plan.settings.seed, mine)
        self.batch = ahead_of_gpu(self._examples, group.device)
        any_label = self._targets({"label": Ragged.of([np.zeros(1)], np.int32)})
        self.guessing_loss = float(model.loss(torch.zeros(1, classes, len(model.mix)), any_label))
        self.validators: list[Validator] = [self._task_metrics]
        self.fold_answers: dict[str, Tensor] = {}  # which cross-validation sets

    def _targets(self, columns: FeatureColumns) -> Tensor:
        return label_targets(columns["label"], self.classes, self.model.multi_label)

    def _examples(self, number: int, rows: slice) -> list[Tensor]:
        """The model's inputs, then the labels."""
        columns = self.batches.batch(number, rows)
        return [*self.featurizer.tensors(columns), self._targets(columns)]

    def forward(self, network: nn.Module, number: int, rows: slice) -> Forward:
        *inputs, labels = map(self.group.send, self.batch(number, rows))
        return inputs, labels, network(*inputs).float()

    @cached_property
    def _training_sample(self) -> FeatureColumns:
        """The first rows, which are a random sample, and the same for any worker at any step."""
        parts, wanted = [], STATISTICS_ROWS
        for number, size in enumerate(self.shards.sizes):
            if wanted > 0:
                parts.append((self.shards.load(number), range(min(size, wanted))))
            wanted -= size
        return take_rows(parts)

    def _inputs(self, columns: FeatureColumns, rows: range) -> Iterator[list[Tensor]]:
        for start in range(0, len(rows), INFERENCE_ROWS):
            some = take_rows([(columns, rows[start : start + INFERENCE_ROWS])])
            yield list(map(self.group.send, self.featurizer.tensors(some)))

    def _sample_inputs(self) -> Iterator[list[Tensor]]:
        """Reads nothing unless the network asks for a batch."""
        sample = self._training_sample
        yield from self._inputs(sample, range(len(sample["label"])))

    def held_out_scores(self) -> Tensor:
        assert self.validation
        model, count = self.model, len(self.validation["label"])
        mine = range(count)[self.group.share(count)]
        with self.group.autocast():
            model.estimate_statistics(self._sample_inputs())
        self.group.copy_from_first(model.buffers())
        model.eval()
        parts = [torch.zeros(0, self.classes, len(model.mix), device=self.group.device)]
        with torch.no_grad(), self.group.autocast():
            parts += [model(*inputs).float() for inputs in self._inputs(self.validation, mine)]
        model.train()
        return self.group.join(torch.cat(parts), count)

    def calibrate(self, scores: Tensor, labels: Tensor) -> None:
        known = slice(None) if self.model.multi_label else labels >= 0
        if scores.isfinite().all():
            self.model.calibrate(scores[known], labels[known])

    def metrics(self, scores: Tensor, labels: Tensor) -> dict[str, float]:
        model = self.model
        if not scores.isfinite().all():
            return {"val_loss": float("nan")}
        chosen = [model.chosen(model.probabilities(scores))] if model.multi_label else []
        return self.plan.task.metrics_of(model.logits(scores), labels, *chosen)

    def _task_metrics(self, _model: Classifier) -> dict[str, float]:
        """Also calibrates the model, which needs the same scores."""
        assert self.validation
        scored = self.held_out_scores(), self._targets(self.validation)
        self.calibrate(*scored)
        metrics = self.metrics(*scored)
        if len(self.model.mix) > 1:
            # An ensemble's n-grams score well from the start, so noise would often choose a
            # checkpoint whose network has hardly trained. This is about one standard error.
            metrics[TOLERANCE] = min(0.3 / len(scored[1]) ** 0.5, 0.01)
        return metrics

    def state(self) -> dict[str, Tensor]:
        return self.fold_answers
