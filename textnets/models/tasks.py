"""What a model can learn, such as the next byte or a label."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Task:
    """The loss is the network's own. Everything else about the task is here."""

    name: str
    unit: str  # what a rate of training counts
    figures: Mapping[str, Callable[..., Any]]  # from outputs on validation; the default first
    answers: Callable[[Any, list[str]], list[dict[str, Any]]]  # what a served model returns
    limit: str

    def figures_of(self, *outputs: Any) -> dict[str, float]:
        """Without those that do not apply to this model, and so are None."""
        values = {name: figure(*outputs) for name, figure in self.figures.items()}
        return {name: value for name, value in values.items() if value is not None}


def merit(metric: str, score: float) -> float:
    """A figure turned so that more is better. A registered version keeps only its name."""
    return -score if metric.endswith(("bits_per_byte", "loss", "lost", "_units")) else score


# Of logits and labels. A label that training never saw is -1, and counts as a mistake.
def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1) == labels).double().mean())


def _cross_entropy(logits: Tensor, labels: Tensor) -> float:
    return float(F.cross_entropy(logits[labels >= 0], labels[labels >= 0]))


def _macro_f1(logits: Tensor, labels: Tensor) -> float:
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


NEXT_BYTE = Task(
    name="byte-level language model",
    unit="bytes",
    figures={"val_bits_per_byte": lambda bits, size: bits / size},
    answers=lambda model, texts: [{"bits_per_byte": float(x)} for x in model.bits_per_byte(texts)],
    limit="may repeat its training text",
)
LABEL = Task(
    name="classifier",
    unit="rows",
    figures={"val_accuracy": _accuracy, "val_loss": _cross_entropy, "val_macro_f1": _macro_f1},
    answers=lambda model, texts: model.predict(texts),
    limit="always answers with one of its labels",
)
LABEL_SET = Task(
    name="multi-label classifier",
    unit="rows",
    figures={
        "val_micro_f1": lambda _logits, targets, chosen: _set_f1(targets, chosen, pooled=True),
        "val_macro_f1": lambda _logits, targets, chosen: _set_f1(targets, chosen, pooled=False),
        "val_accuracy": lambda _, targets, chosen: float(
            (targets == chosen).all(1).double().mean()
        ),
        "val_loss": lambda logits, targets, _: float(
            F.binary_cross_entropy_with_logits(logits, targets.double())
        ),
    },
    answers=LABEL.answers,
    limit="knows no labels but its own",
)
