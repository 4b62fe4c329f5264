"""A scikit-learn model as a learner for the one training loop."""

import math
from collections.abc import Mapping
from typing import cast

import numpy as np
import torch
from torch import Tensor

from textnets.models.classifiers.linear import Linear, load_linear
from textnets.models.kinds import Estimator, ModelSettings
from textnets.training.implementation_choice import ImplementationChoice
from textnets.training.learner import prefixed, section
from textnets.training.tasks.label_objective import LabelObjective


class EstimatorLearner:
    """Where texts have sets of labels, each label has an estimator of its own."""

    guessing_loss = math.inf  # raw margins are not probabilities, so their loss says little

    def __init__(
        self, objective: LabelObjective, estimator: Estimator, settings: ModelSettings
    ) -> None:
        self.objective, self.estimator, self.implementation = (
            objective,
            estimator,
            ImplementationChoice("scikit-learn"),
        )
        sets = objective.model.multi_label
        names = [f"estimator{n}" for n in range(objective.classes)] if sets else ["estimator"]
        self.fitted = {name: estimator.build(settings) for name in names}

    def _learn(self, x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if labels.ndim == 1:
            fitted = self.fitted["estimator"].partial_fit(x, labels, range(self.objective.classes))
            return self.estimator.weights(fitted)
        each = [
            self.estimator.weights(fitted.partial_fit(x, y, [0, 1]))
            for fitted, y in zip(self.fitted.values(), labels.T.astype(int), strict=True)
        ]
        # An SVM has one margin, and naive Bayes a score for each side.
        weight, bias = (
            np.stack([sides[-1] - sides[:-1].sum(0) for sides in part])
            for part in zip(*each, strict=True)
        )
        return weight, bias

    def step(self, number: int, rate_factor: float = 1) -> Tensor:
        model, batch_size = cast(Linear, self.objective.model), self.objective.plan.batch_size
        if self.estimator.counts_rows:  # the end of the last batch must not count any again
            batch_size = min(batch_size, self.objective.batches.rows - number * batch_size)
        vectors, labels = self.objective.batch(number, slice(0, batch_size))
        with np.errstate(divide="ignore"):  # the log of a class's count, before its first row
            load_linear(model.output, *self._learn(vectors.double().numpy(), labels.numpy()))
        with torch.no_grad():
            return model.loss(model(vectors), labels) / batch_size

    def state(self) -> dict[str, Tensor]:
        tensors = prefixed("model", self.objective.model.state_dict())
        for prefix, fitted in self.fitted.items():
            carried = self.estimator.carried
            tensors |= prefixed(
                prefix, {n: torch.tensor(np.array(getattr(fitted, n))) for n in carried}
            )
        return tensors

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.step(0)  # lets the estimator set up its other attributes
        self.objective.model.load_state_dict(section("model", state))
        for prefix, fitted in self.fitted.items():
            for name, tensor in section(prefix, state).items():
                setattr(fitted, name, tensor.numpy().copy() if tensor.ndim else tensor.item())
