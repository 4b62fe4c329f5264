"""From a classifier's probabilities to what `predict` returns, and the words behind it."""

import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from textnets.errors import UserError
from textnets.features.text import cased_tokens, composed
from textnets.records import Json

if TYPE_CHECKING:
    from textnets.models.classifier import Classifier

WORDS_TRIED, WORDS_SHOWN = 200, 5
EXPLAINED_CHARS = 10_000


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


def without_words(text: str, words: Sequence[str]) -> str:
    """Every occurrence goes, in any case. Some scripts have no spaces around a word."""
    text = composed(text)
    lowered = {word.lower() for word in words}
    whole = re.compile("|".join(map(re.escape, sorted(set(cased_tokens(text)), key=len)[::-1])))
    return whole.sub(lambda match: "" if match[0].lower() in lowered else match[0], text)


def explanation(
    text: str,
    answer: Mapping[str, Any],
    labels: Sequence[str],
    probabilities_of: Callable[[list[str]], np.ndarray],
) -> list[Json]:
    """For each label given: the words without which its log-odds fall most, and by how much."""
    said, text = answer["prediction"], text[:EXPLAINED_CHARS]
    given = said if isinstance(said, list) else [said] if said is not None else []
    words = list({w.lower(): w for w in cased_tokens(text)[::-1]}.values())[::-1][:WORDS_TRIED]
    if not given or not words:
        return []
    texts = [text, *(without_words(text, [word]) for word in words)]
    shares = probabilities_of(texts)[:, list(map(labels.index, given))].clip(1e-15, 1 - 1e-15)
    odds = np.log(shares) - np.log1p(-shares)
    return [
        {"label": label, "word": words[at], "effect": round(float(effects[at]), 3)}
        for label, effects in zip(given, (odds[0] - odds[1:]).T, strict=True)
        for at in np.argsort(-effects, kind="stable")[:WORDS_SHOWN]
        if effects[at] >= 0.001
    ]


def classify(
    model: Any, texts: list[str], top_k: int, min_score: float, explain: bool
) -> list[Json]:
    require_answerable(top_k, min_score)
    rows = []
    for probabilities in model.probability_batches(texts):
        rows += answers(model.network, probabilities, model.labels, top_k, min_score)
    for row, text in zip(rows, texts, strict=True) if explain else ():
        row["explanation"] = explanation(text, row, model.labels, model.probabilities)
    return rows
