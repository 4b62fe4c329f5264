"""A scikit-learn model as a learner for the one training loop."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from textnets.models.kinds import Estimator, ModelSettings
from textnets.models.linear import Linear, load_linear
from textnets.training.learner import prefixed, section
from textnets.training.objectives import LabelObjective
from textnets.training.path_choice import PathChoice


class EstimatorLearner:
    def __init__(
        self, objective: LabelObjective, estimator: Estimator, settings: ModelSettings
    ) -> None:
        self.objective, self.estimator = objective, estimator
        self.fitted, self.path = estimator.build(settings), PathChoice("scikit-learn")

    def step(self, number: int) -> Tensor:
        model, batch_size = self.objective.model, self.objective.plan.batch_size
        if self.estimator.counts_rows:  # the end of the last batch must not count any again
            batch_size = min(batch_size, self.objective.batches.rows - number * batch_size)
        vectors, labels = self.objective.batch(number, slice(0, batch_size))
        classes = np.arange(self.objective.classes)
        with np.errstate(divide="ignore"):  # the log of a class's count, before its first row
            self.fitted.partial_fit(vectors.double().numpy(), labels.numpy(), classes)
        assert isinstance(model, Linear)
        load_linear(model.output, *self.estimator.weights(self.fitted))
        with torch.no_grad():
            return model.loss(model(vectors), labels) / batch_size

    def state(self) -> dict[str, Tensor]:
        carried = {
            name: torch.tensor(np.array(getattr(self.fitted, name)))
            for name in self.estimator.carried
        }
        return prefixed("model", self.objective.model.state_dict()) | prefixed("estimator", carried)

    def restore(self, state: Mapping[str, Tensor]) -> None:
        self.step(0)  # lets the estimator set up its other attributes
        self.objective.model.load_state_dict(section("model", state))
        for name, tensor in section("estimator", state).items():
            setattr(self.fitted, name, tensor.numpy().copy() if tensor.ndim else tensor.item())
