"""A probe on all of a model's units, as the last layer of a classifier."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from textnets.corpus.splitting import TRAIN, VALIDATION
from textnets.errors import UserError
from textnets.probing.concepts import NEITHER, Rows, Target
from textnets.probing.search import Problem, logistic
from textnets.probing.study import Study

STRENGTHS = (0.01, 0.1, 1.0)


def classifiable(study: Study) -> tuple[list[str], Target]:
    """The labels and target of the first concept that is about whole documents."""
    concept = next((c for c in study.concepts if c in ("sentiment", "label")), None)
    if concept is None:
        raise UserError(
            "--register makes a classifier of texts. Add --concept sentiment or --concept label."
        )
    if concept == "sentiment":
        target = next(target for target in study.targets if target.name == concept)
        return list(target.classes), target
    labels = sorted({d.label for d in study.documents if d.label and d.split == TRAIN})
    y = np.array([labels.index(d.label) if d.label in labels else NEITHER for d in study.documents])
    return labels, Target(concept, ("", ""), Rows.of_documents(study.documents), y)


class Head(NamedTuple):
    site: str
    labels: list[str]
    weights: tuple[np.ndarray, np.ndarray]  # and biases
    info: dict[str, Any]


def fit_head(study: Study, data: str) -> Head:
    labels, target = classifiable(study)
    candidates = []
    for site, units in study.trained.of_documents.items():
        problem = Problem.of(units, target).standardised()
        for strength in STRENGTHS:
            fitted = logistic(problem.x[TRAIN], problem.y[TRAIN], strength)
            accuracy = fitted.score(problem.x[VALIDATION], problem.y[VALIDATION])
            candidates.append((accuracy, site, problem, fitted))
    accuracy, chosen, problem, fitted = max(candidates, key=lambda candidate: candidate[0])

    weight = fitted.coef_ / problem.deviation
    bias = fitted.intercept_ - weight @ problem.mean
    digest = hashlib.sha256(
        repr([(d.text, d.split) for d in study.documents]).encode() + target.y.tobytes()
    )
    info = {
        "corpus": {
            "location": data,
            "fingerprint": digest.hexdigest()[:16],
            "training_rows": len(problem.y[TRAIN]),
        },
        "metric": "val_accuracy",
        "metrics": {"val_accuracy": float(accuracy)},
    }
    return Head(chosen, labels, (weight, bias), info)
