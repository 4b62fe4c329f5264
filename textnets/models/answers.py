"""From a classifier's probabilities to what `predict` returns."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from torch import Tensor

from textnets.errors import UserError
from textnets.models.explanations import units_behind, words_behind
from textnets.records import Json

if TYPE_CHECKING:
    from textnets.models.classifier import Classifier


def require_answerable(top_k: int, min_score: float) -> None:
    if isinstance(top_k, bool) or not isinstance(top_k, Integral) or top_k < 1:
        raise UserError(f"top_k cannot be {top_k!r}. Give a whole number of labels, 1 or more.")
    if not isinstance(min_score, Real) or not 0 <= min_score <= 1:
        raise UserError(f"The least score cannot be {min_score!r}. Give a share from 0 to 1.")


def answers(
    network: "Classifier",
    probabilities: Tensor,
    labels: Sequence[str],
    top_k: int,
    min_score: float,
) -> list[Json]:
    if top_k == 1 and not network.multi_label:  # Ranking many classes would take too long.
        shares = probabilities.numpy()
        return [
            {"prediction": labels[best] if score >= min_score else None, "score": score}
            for best, score in zip(shares.argmax(1), shares.max(1).round(6).tolist(), strict=True)
        ]
    ranked, rows = probabilities.argsort(dim=1, descending=True, stable=True).numpy(), []
    chosen = network.chosen(probabilities).numpy() if network.multi_label else None
    for at, (order, scores) in enumerate(zip(ranked, probabilities.numpy().round(6), strict=True)):
        if chosen is None:
            best, others = order[0], order[1:]
            said = labels[best] if scores[best] >= min_score else None
            row: Json = {"prediction": said, "score": float(scores[best])}
        else:
            is_given = (chosen[at] & (scores >= min_score))[order]
            given, others = order[is_given], order[~is_given]
            row = {"prediction": [labels[n] for n in given], "score": scores[given].tolist()}
        for place, label in enumerate(others[: top_k - 1], 2):
            row |= {f"prediction_{place}": labels[label], f"score_{place}": float(scores[label])}
        rows.append(row)
    return rows


def classify(
    model: Any, texts: list[str], top_k: int, min_score: float, explain: bool
) -> list[Json]:
    require_answerable(top_k, min_score)
    rows = []
    for probabilities in model.probability_batches(texts):
        rows += answers(model.network, probabilities, model.labels, top_k, min_score)
    for row, text in zip(rows, texts, strict=True) if explain else ():
        said = row["prediction"]
        given = said if isinstance(said, list) else [said] if said is not None else []
        row["explanation"] = words_behind(text, given, model.labels, model.probabilities)
        if model.network.has_units:
            row["units"] = units_behind(model, text, given)
    return rows
