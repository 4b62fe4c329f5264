"""Glaser 2018's naive Bayes and SVM, trained by scikit-learn and exported to a linear layer."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.models.classifier import Classifier
from textnets.models.kinds import Estimator, Kind
from textnets.models.tasks import LABEL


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


# Imported late, because a trained model predicts without scikit-learn.
def _naive_bayes(settings: LinearSettings) -> Any:
    from sklearn.naive_bayes import MultinomialNB

    return MultinomialNB(alpha=settings.alpha)


def _svm(settings: LinearSettings) -> Any:
    from sklearn.linear_model import SGDClassifier

    return SGDClassifier(loss="hinge", alpha=settings.alpha, shuffle=False, random_state=0)


def _build(_settings: LinearSettings, featurizer: Featurizer, classes: int) -> Linear:
    return Linear(featurizer.width, classes)


KINDS = [
    Kind(
        "naive-bayes",
        LinearSettings,
        _build,
        task=LABEL,
        reads=("tfidf",),
        recipe={"model.alpha": 1.0, "train.batch_size": 512, "train.epochs": 1},
        estimator=Estimator(
            _naive_bayes,
            carried=("class_count_", "feature_count_"),
            weights=lambda bayes: (bayes.feature_log_prob_, bayes.class_log_prior_.clip(min=-50)),
            counts_rows=True,
        ),
    ),
    Kind(
        "svm",
        LinearSettings,
        _build,
        task=LABEL,
        reads=("tfidf", "word2vec", "encoder"),
        recipe={"model.alpha": 1e-4, "train.batch_size": 512, "train.epochs": 1},
        estimator=Estimator(
            _svm,
            carried=("coef_", "intercept_", "t_"),
            weights=lambda svm: (svm.coef_, svm.intercept_),
        ),
    ),
]
