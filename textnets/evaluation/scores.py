"""Scoring a model on corpus rows. Each part gives sums, which are added up and divided once."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import binomtest

from textnets.bundle import Model, writer_of
from textnets.corpus.framing import clean

MISTAKES, MISTAKE_CHARS = 20, 300


@dataclass
class Sums:
    totals: Counter[str] = field(default_factory=Counter)
    confusion: Counter[tuple[str, str]] = field(default_factory=Counter)  # by (true, predicted)
    mistakes: list[dict[str, Any]] = field(default_factory=list)

    def add(self, other: "Sums") -> None:
        self.totals.update(other.totals)
        self.confusion.update(other.confusion)
        self.mistakes = _most_confident(self.mistakes + other.mistakes)


def _most_confident(mistakes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return heapq.nlargest(MISTAKES, mistakes, key=lambda mistake: mistake["score"])


def sum_up(model: Model, records: Sequence[dict[str, Any]]) -> Sums:
    if not model.labels:
        bits, size = writer_of(model).bits([clean(record["text"]) for record in records])
        return Sums(Counter(rows=len(records), bits=bits.sum(), bytes=int(size.sum())))
    sums, labelled = Sums(), [record for record in records if record["label"] is not None]
    for record, said in zip(labelled, model.predict(r["text"] for r in labelled), strict=True):
        right = record["text_labels"] or [record["label"]]
        sums.confusion[record["label"], said["prediction"]] += 1
        sums.totals.update(rows=1, several=len(right) > 1, any_label=said["prediction"] in right)
        if said["prediction"] not in right:
            sums.mistakes.append(
                {"text": record["text"][:MISTAKE_CHARS], "label": record["label"]} | said
            )
    sums.mistakes = _most_confident(sums.mistakes)
    return sums


def confusion_matrix(sums: Sums) -> tuple[list[str], np.ndarray]:
    labels = sorted({label for pair in sums.confusion for label in pair})
    index = {label: at for at, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels)), int)
    for (true, predicted), count in sums.confusion.items():
        matrix[index[true], index[predicted]] = count
    return labels, matrix


def scores_of(sums: Sums, known_labels: Sequence[str]) -> dict[str, Any]:
    rows = sums.totals["rows"]
    if not known_labels:
        bits, size = sums.totals["bits"], sums.totals["bytes"]
        return {"rows": rows, "bytes": size, "bits_per_byte": float(bits / size)}
    labels, matrix = confusion_matrix(sums)
    right, true, said = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    f1 = 2 * right / (true + said)
    interval = binomtest(int(right.sum()), rows).proportion_ci(method="wilson")
    any_label = (
        {"any_label_accuracy": sums.totals["any_label"] / rows} if sums.totals["several"] else {}
    )
    return {
        "rows": rows,
        "accuracy": float(right.sum() / rows),
        "accuracy_interval": [float(interval.low), float(interval.high)],
        "macro_f1": float(f1.mean()),
        "majority_accuracy": float(true.max() / rows),
        **any_label,
        "unseen_labels": [label for label in labels if label not in known_labels],
        "classes": {
            label: {
                "precision": float(right[at] / max(said[at], 1)),
                "recall": float(right[at] / max(true[at], 1)),
                "f1": float(f1[at]),
                "rows": int(true[at]),
            }
            for at, label in enumerate(labels)
        },
        "mistakes": sums.mistakes,
    }
