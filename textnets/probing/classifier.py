"""A probe on all of a model's units, as the last layer of a classifier."""

import hashlib
from typing import NamedTuple

import numpy as np

from textnets.corpus.copies import as_learned, effective_count
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.polarity import NEITHER
from textnets.corpus.splitting import TRAIN, VALIDATION
from textnets.errors import UserError
from textnets.io.rows import Row
from textnets.models.provenance import CorpusFacts, Provenance, ValidationFacts
from textnets.probing.concepts import Target
from textnets.probing.rows import ProbeRows
from textnets.probing.search import logistic, part_of, problems_of
from textnets.probing.study import Study

STRENGTHS = (0.01, 0.1, 1.0)


def classifiable(study: Study) -> tuple[list[str], Target]:
    """The labels and target of the first concept that is about whole documents."""
    concept = next((c.name for c in study.concepts if not c.per_position), None)
    if concept is None:
        raise UserError(
            "--register makes a classifier of texts. Add --concept sentiment or --concept label."
        )
    if concept == "sentiment":
        target = next(target for target in study.targets if target.name == concept)
        return list(target.classes), target
    own = [d.labels[0] if len(d.labels) == 1 else None for d in study.documents]
    trained_on = zip(own, study.documents, strict=True)
    labels = sorted({label for label, d in trained_on if label and d.split == TRAIN})
    y = np.array([labels.index(label) if label in labels else NEITHER for label in own])
    return labels, Target(concept, ("", ""), ProbeRows.of_documents(study.documents), y)


class Head(NamedTuple):
    site: str
    labels: list[str]
    weights: tuple[np.ndarray, np.ndarray]  # and biases
    validation: tuple[np.ndarray, np.ndarray]  # units and labels, to calibrate on
    log_odds: np.ndarray  # to add afterwards, since rare classes were sampled more densely
    provenance: Provenance
    learned: LearnedTexts
    validation_rows: list[Row]


def fit_head(study: Study, data: str) -> Head:
    labels, target = classifiable(study)
    candidates = []
    for site, problem in problems_of(study.trained.of_documents, target):
        for strength in STRENGTHS:
            fitted = logistic(problem.x[TRAIN], problem.y[TRAIN], strength)
            accuracy = fitted.score(problem.x[VALIDATION], problem.y[VALIDATION])
            candidates.append((accuracy, site, problem, fitted))
    accuracy, chosen, problem, fitted = max(candidates, key=lambda candidate: candidate[0])

    weight = fitted.coef_ / problem.deviation
    bias = fitted.intercept_ - weight @ problem.mean
    held_out, training = part_of(target, VALIDATION), part_of(target, TRAIN)
    validation = study.trained.of_documents[chosen][held_out], target.y[held_out]
    stands_for = np.array([d.stands_for for d in study.documents])[training]
    log_odds = np.log(np.bincount(target.y[training], stands_for) / np.bincount(target.y[training]))
    digest = hashlib.sha256(
        repr([(d.text, d.split) for d in study.documents]).encode() + target.y.tobytes()
    )
    fingerprint = digest.hexdigest()[:16]
    majority = float(np.bincount(target.y[held_out]).max() / len(held_out))
    provenance = Provenance(
        corpus=CorpusFacts(data, fingerprint, len(training)),
        metric="val_accuracy",
        metrics={"val_accuracy": float(accuracy), "val_majority_accuracy": majority},
        validation=ValidationFacts(
            fingerprint,
            rows=len(held_out),
            majority_accuracy=majority,
            effective_rows=effective_count(target.rows.family[held_out]),
        ),
    )
    return Head(
        chosen,
        labels,
        (weight, bias),
        validation,
        log_odds - log_odds.mean(),
        provenance,
        as_learned([study.documents[at].signature for at in training]),
        [Row(study.documents[at].raw, labels[target.y[at]]) for at in held_out],
    )
