"""Fitting linear components in one go, by LIBLINEAR's dual coordinate descent (Fan et al. 2008)."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np
import scipy.sparse
import torch

from textnets.features.ragged import FeatureColumns, Shards
from textnets.models.classifier import LinearComponent
from textnets.training.tasks.label_objective import label_targets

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
