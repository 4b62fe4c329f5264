"""scikit-learn's naive Bayes and SVM as learners for the one training loop."""

from collections.abc import Mapping

import numpy as np
import torch
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from torch import Tensor

from textnets.models.linear import Linear, LinearSettings, load_linear
from textnets.training.learner import prefixed, section
from textnets.training.objectives import LabelObjective

# The attributes that `partial_fit` carries from one batch to the next.
_CARRIED = {"naive-bayes": ("class_count_", "feature_count_"), "svm": ("coef_", "intercept_", "t_")}


class LinearLearner:
    def __init__(self, task: LabelObjective, settings: LinearSettings) -> None:
        self.task, self.kind = task, settings.kind
        self.classes = np.arange(task.classes)
        self.estimator = (
            MultinomialNB(alpha=settings.alpha)
            if self.kind == "naive-bayes"
            else SGDClassifier(loss="hinge", alpha=settings.alpha, shuffle=False, random_state=0)
        )

    def step(self, number: int) -> Tensor:
        batch_size = self.task.plan.batch_size
        if self.kind == "naive-bayes":
            # It counts words, so the end of the last batch must not count any row again.
            rows = self.task.batches.rows
            batch_size = min(batch_size, rows - number * batch_size)
        vectors, labels = self.task.examples(number, slice(0, batch_size))
        with np.errstate(divide="ignore"):  # the log of a class's count, before its first row
            self.estimator.partial_fit(vectors.double().numpy(), labels.numpy(), self.classes)
        self._export()
        with torch.no_grad():
            return self.task.model.loss(self.task.model(vectors), labels) / batch_size

    def _export(self) -> None:
        if self.kind == "naive-bayes":
            weight = self.estimator.feature_log_prob_
            bias = self.estimator.class_log_prior_.clip(min=-50)
        else:
            weight, bias = self.estimator.coef_, self.estimator.intercept_
        assert isinstance(self.task.model, Linear)
        load_linear(self.task.model.output, weight, bias)

    def state(self) -> dict[str, Tensor]:
        carried = {
            n: torch.tensor(np.array(getattr(self.estimator, n))) for n in _CARRIED[self.kind]
        }
        return prefixed("model", self.task.model.state_dict()) | prefixed("estimator", carried)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.step(0)  # lets the estimator set up its other attributes
        self.task.model.load_state_dict(section("model", state))
        for name, tensor in section("estimator", state).items():
            setattr(self.estimator, name, tensor.numpy().copy() if tensor.ndim else tensor.item())
