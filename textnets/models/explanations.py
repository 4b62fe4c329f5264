"""What lies behind a classifier's answer: the words that it rests on, and the units that fired."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from textnets.features.text import cased_tokens, composed
from textnets.records import Json

if TYPE_CHECKING:
    from textnets.models.classifier import PooledClassifier

WORDS_TRIED, WORDS_SHOWN, UNITS_SHOWN = 200, 5, 3
PHRASE_REACH = 2  # words on each side of the one at which a unit is strongest
EXPLAINED_CHARS, LEAST_EFFECT = 10_000, 0.001


def without_words(text: str, words: Sequence[str]) -> str:
    """Every occurrence goes, in any case. Some scripts have no spaces around a word."""
    text = composed(text)
    lowered = {word.lower() for word in words}
    whole = re.compile("|".join(map(re.escape, sorted(set(cased_tokens(text)), key=len)[::-1])))
    return whole.sub(lambda match: "" if match[0].lower() in lowered else match[0], text)


def _distinct_words(text: str) -> list[str]:
    return list({w.lower(): w for w in cased_tokens(text)[::-1]}.values())[::-1][:WORDS_TRIED]


def words_behind(
    text: str,
    given: Sequence[str],
    labels: Sequence[str],
    probabilities_of: Callable[[list[str]], np.ndarray],
) -> list[Json]:
    """For each label given: the words without which its log-odds fall most, and by how much."""
    words = _distinct_words(text := text[:EXPLAINED_CHARS])
    if not given or not words:
        return []
    texts = [text, *(without_words(text, [word]) for word in words)]
    shares = probabilities_of(texts)[:, list(map(labels.index, given))].clip(1e-15, 1 - 1e-15)
    odds = np.log(shares) - np.log1p(-shares)
    return [
        {"label": label, "word": words[at], "effect": round(float(effects[at]), 3)}
        for label, effects in zip(given, (odds[0] - odds[1:]).T, strict=True)
        for at in np.argsort(-effects, kind="stable")[:WORDS_SHOWN]
        if effects[at] >= LEAST_EFFECT
    ]


def _phrases(model: Any, text: str) -> list[str]:
    """Returns for each unit the part of the text that fires it most.

    A network that reads one vector for the whole text has no places in it. Its phrase is the word
    without which the unit falls most.
    """
    if along := model.network.units_along(model.featurizer, text):
        read, spans, values = along
        first, last = (
            (values.argmax(0) + x).clip(0, len(spans) - 1) for x in (-PHRASE_REACH, PHRASE_REACH)
        )
        return [read[start:end] for start, end in zip(spans[first, 0], spans[last, 1], strict=True)]
    words = _distinct_words(text)
    return [words[at] for at in model.embed([without_words(text, [x]) for x in words]).argmin(0)]


@torch.no_grad()
def units_behind(model: Any, text: str, given: Sequence[str]) -> list[Json]:
    """For each label given: the units that add most to its log-odds, and by how much."""
    network: PooledClassifier = model.network
    if not given or not cased_tokens(text := text[:EXPLAINED_CHARS]):
        return []
    weights = (network.mix[0] * network.output.weight).double().cpu().numpy()
    units, shares = model.embed([text])[0], model.probabilities([text])[0] + 1e-300
    phrases, names, found = _phrases(model, text), model.provenance.unit_names or {}, []
    for label in given:
        is_own = np.array(model.labels) == label
        # Labels compete, unless a text may have several. So the likely rivals' weights count too.
        rivals = 0 if network.multi_label else np.average(weights, 0, shares * ~is_own)
        effects = (weights[is_own][0] - rivals) * units
        found += [
            {
                "label": label,
                "unit": unit,
                "name": names.get(str(unit)),
                "phrase": phrases[unit],
                "effect": round(float(effects[unit]), 3),
            }
            for unit in np.argsort(-effects, kind="stable")[:UNITS_SHOWN].tolist()
            if effects[unit] >= LEAST_EFFECT
        ]
    return found
