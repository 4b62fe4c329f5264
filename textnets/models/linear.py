"""The linear layer that naive Bayes and the SVM export to."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from textnets.models.classifier import Classifier


@dataclass(frozen=True)
class LinearSettings:
    kind: Literal["naive-bayes", "svm"]
    alpha: float = field(metadata={"gt": 0})  # naive Bayes's smoothing, or the SVM's penalty


class Linear(Classifier):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.output = nn.Linear(width, classes)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.output(vectors)[..., None]


def load_linear(layer: nn.Linear, weight: np.ndarray, bias: np.ndarray) -> None:
    """From a scikit-learn model, which has only one margin if there are two classes."""
    if len(bias) == 1:
        weight, bias = np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2
    layer.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
