"""Linear classifiers that scikit-learn fits, batch by batch or in one go."""

import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from textnets.features.ragged import FeatureColumns, Shards
from textnets.models.classifier import LinearComponent
from textnets.models.classifiers.linear import Linear, load_linear
from textnets.models.kinds import Estimator, ModelSettings
from textnets.training.implementation_choice import ImplementationChoice
from textnets.training.learner import prefixed, section
from textnets.training.tasks.label_objective import LabelObjective, label_targets

logger = logging.getLogger(__name__)


SOLVER_TOLERANCE, MOST_PASSES = 0.3, 100
SLOW_BYTES = 500_000
# In a large corpus, a text's lightest n-grams are left out: half of them, and 4% of its weight.
MANY_BYTES, LEAST_SHARE_OF_USUAL = 16_000_000, 0.4


def _inputs(
    component: LinearComponent, columns: FeatureColumns, thinned: bool
) -> scipy.sparse.csr_matrix:
    if component.ngrams is None:
        return scipy.sparse.csr_matrix(columns["encoded"].values.reshape(-1, len(component.weight)))
    column = columns["column"]
    arrays = columns["weight"].values, column.values, column.offsets
    x = scipy.sparse.csr_matrix(arrays, (len(column), 2**31 - 1))[:, component.ngrams]
    if thinned:
        counts = np.diff(x.indptr)  # a row has unit length, so its usual weight follows from these
        x.data[x.data < np.repeat(LEAST_SHARE_OF_USUAL / np.sqrt(counts.clip(1)), counts)] = 0
        x.eliminate_zeros()
    return x.copy()


def _solve(
    component: LinearComponent, x: scipy.sparse.csr_matrix, targets: np.ndarray, seed: int
) -> None:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    def fit(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        svm = LinearSVC(C=component.cost, dual=True, tol=SOLVER_TOLERANCE, max_iter=MOST_PASSES)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            svm.set_params(random_state=seed).fit(x, y)
        return svm.coef_.T, svm.intercept_

    weight = np.zeros(component.weight.shape, np.float32)
    bias = np.full(component.bias.shape, -1, np.float32)  # which a class that these rows lack keeps
    if x.shape[1] and targets.ndim == 1 and len(present := np.unique(targets)) > 2:
        weight[:, present], bias[present] = fit(targets)  # One call is quicker than one a class.
    elif x.shape[1]:
        for label in range(len(bias)):
            y = targets[:, label] > 0 if targets.ndim == 2 else targets == label
            if y.all():
                bias[label] = 1
            elif y.any():
                weight[:, label : label + 1], bias[label : label + 1] = fit(y)
    component.weight.copy_(torch.from_numpy(weight))
    component.bias.copy_(torch.from_numpy(bias))


def solve(
    components: Sequence[LinearComponent],
    shards: Shards[FeatureColumns],
    size: int,
    multi_label: bool,
    seed: int,
) -> None:
    """For `size` bytes of text. One component at a time, since the solver copies its inputs."""
    if components and size > SLOW_BYTES:
        logger.info("Fitting the linear components. The first step follows.")
    for component in components:
        parts, labels = [], []
        for columns in map(shards.load, range(len(shards.sizes))):
            parts.append(_inputs(component, columns, size > MANY_BYTES))
            labels.append(label_targets(columns["label"], len(component.bias), multi_label))
        x = scipy.sparse.vstack(parts, "csr", np.float64)
        del parts, columns
        _solve(component, x, torch.cat(labels).numpy(), seed)
        del x


class EstimatorLearner:
    """Where texts have sets of labels, each label has an estimator of its own."""

    guessing_loss = math.inf  # raw margins are not probabilities, so their loss says little
    local_steps = 1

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

    def synchronise(self) -> None:
        """There is only one worker."""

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
