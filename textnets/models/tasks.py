"""What a model can learn, such as the next byte or a label, and how that is measured.

A served model needs only this much of its task. `training/tasks` has the part that reads a corpus.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from textnets.models.answers import classify
from textnets.records import Json


@dataclass(frozen=True)
class Metric:
    name: str
    higher_is_better: bool

    def signed(self, score: float) -> float:
        """Returns a number that grows as the score gets better."""
        return score if self.higher_is_better else -score


@dataclass(frozen=True, eq=False)
class Task:
    name: str  # completes "The model is a …"
    unit: str  # what a rate of training counts
    metrics: Mapping[Metric, Callable[..., float | None]]  # of the outputs; the default is first
    limit: str  # completes "It …" in a registered version's description
    # From a model, texts, `top_k`, `min_score` and `explain` to the columns that `predict` adds.
    predict: Callable[..., list[Json]] | None = None
    measure: Callable[..., list[Json]] | None = None  # what a server returns if it cannot predict
    train_keys: tuple[str, ...] = ()  # the settings that only this task has

    def answers(self, model: Any, texts: list[str], **options: Any) -> list[Json]:
        """Returns a row for each text. A blank text gets an error and no prediction, since the
        model would give one with confidence."""
        if self.measure:
            return self.measure(model, texts)
        return [
            row if text.strip() else dict.fromkeys(row) | {"error": "blank text"}
            for row, text in zip(model.predict(texts, **options), texts, strict=True)
        ]

    def metrics_of(self, *outputs: Any) -> dict[str, float]:
        """Leaves out those that do not apply to this model, and so are None."""
        values = {metric.name: compute(*outputs) for metric, compute in self.metrics.items()}
        return {name: value for name, value in values.items() if value is not None}


# Of logits and labels. A label that training never saw is -1, and counts as a mistake.
def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1) == labels).double().mean())


def _cross_entropy(logits: Tensor, labels: Tensor) -> float:
    return float(F.cross_entropy(logits[labels >= 0], labels[labels >= 0]))


def macro_f1(logits: Tensor, labels: Tensor) -> float:
    said = logits.argmax(1)
    right, true, predicted = (
        (x + 1).bincount(minlength=logits.shape[1] + 1).double()
        for x in (labels[said == labels], labels, said)
    )
    return float((2 * right / (true + predicted)).nanmean())  # over the classes that occur


def _set_f1(targets: Tensor, chosen: Tensor, pooled: bool) -> float:
    doubled, counted = 2 * (targets * chosen).sum(0), targets.sum(0) + chosen.sum(0)
    f1 = doubled.sum() / counted.sum() if pooled else (doubled / counted).nanmean()
    return float(f1.nan_to_num(1))


def _set_loss(logits: Tensor, targets: Tensor, _chosen: Tensor) -> float:
    return float(F.binary_cross_entropy_with_logits(logits, targets.double()))


ACCURACY = Metric("val_accuracy", higher_is_better=True)
MACRO_F1 = Metric("val_macro_f1", higher_is_better=True)
MICRO_F1 = Metric("val_micro_f1", higher_is_better=True)
LOSS = Metric("val_loss", higher_is_better=False)

NEXT_BYTE = Task(
    name="language model",
    unit="bytes",
    metrics={Metric("val_bits_per_byte", higher_is_better=False): lambda bits, size: bits / size},
    measure=lambda model, texts: [{"bits_per_byte": float(x)} for x in model.bits_per_byte(texts)],
    limit="may repeat its training text",
    train_keys=("train.seq_length",),
)
LABEL = Task(
    name="classifier",
    unit="rows",
    metrics={ACCURACY: _accuracy, LOSS: _cross_entropy, MACRO_F1: macro_f1},
    predict=classify,
    limit="always answers with one of its labels",
    train_keys=("train.folds", "train.multi_label"),
)
LABEL_SET = Task(
    name="multi-label classifier",
    unit="rows",
    metrics={
        MICRO_F1: lambda _logits, targets, chosen: _set_f1(targets, chosen, pooled=True),
        MACRO_F1: lambda _logits, targets, chosen: _set_f1(targets, chosen, pooled=False),
        ACCURACY: lambda _, targets, chosen: float((targets == chosen).all(1).double().mean()),
        LOSS: _set_loss,
    },
    predict=classify,
    limit="knows no labels but its own",
)
