"""A language model and a probe on all of its units, as a classifier."""

import hashlib
from typing import get_args

import numpy as np

from textnets.bundle import Model, language_model_of
from textnets.corpus.splitting import TRAIN, VALIDATION
from textnets.errors import UserError
from textnets.models.linear import load_linear
from textnets.models.unit_classifier import Pooling, UnitClassifier
from textnets.probing.concepts import NEITHER, Rows, Target
from textnets.probing.search import Problem, logistic
from textnets.probing.study import Study

STRENGTHS = (0.01, 0.1, 1.0)


def classifiable(study: Study) -> tuple[list[str], Target]:
    """The labels and target of the first concept that is about whole documents."""
    language_model_of(study.model)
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


def probe_classifier(study: Study, data: str) -> Model:
    labels, target = classifiable(study)
    candidates = []
    for pooling in get_args(Pooling):
        problem = Problem.of(study.trained.of_documents[pooling], target).standardised()
        for strength in STRENGTHS:
            fitted = logistic(problem.x[TRAIN], problem.y[TRAIN], strength)
            accuracy = fitted.score(problem.x[VALIDATION], problem.y[VALIDATION])
            candidates.append((accuracy, pooling, problem, fitted))
    accuracy, chosen, problem, fitted = max(candidates, key=lambda candidate: candidate[0])

    weight = fitted.coef_ / problem.deviation
    bias = fitted.intercept_ - weight @ problem.mean
    network = UnitClassifier(language_model_of(study.model), chosen, len(labels))
    load_linear(network.output, weight, bias)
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
    return Model(study.model._settings, network, None, labels, info)
