"""Passages with a unit's value on each character, for the report."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex

from textnets.models.probeable import Probeable
from textnets.probing.concepts import character_tags
from textnets.probing.documents import Document, Span
from textnets.probing.results import UnitRule

SHOWN_CHARS, SHOWN_WORDS = 420, 40


@dataclass(frozen=True)
class Passage:
    caption: str
    # Each has its text, a value from -99 to 99 for each unit, and whether the concept holds there.
    pieces: list[tuple[str, list[int], bool]]
    cut: bool


def _by_character(model: Probeable, text: str, site: str) -> tuple[list[str], np.ndarray]:
    pieces = regex.findall(
        r"\X", text[:SHOWN_CHARS]
    )  # A mark stays with the letter that it is drawn on.
    shown, ends = "".join(pieces), np.cumsum(list(map(len, pieces)), dtype=np.int64)
    spans = model.spans(shown)
    if not len(spans):
        return pieces, np.zeros((len(pieces), model.sites[site].width))
    last_to_read = (np.searchsorted(spans[:, 0], ends) - 1).clip(min=0)
    return pieces, model.read([shown], [last_to_read], [site]).of_positions[site]


def _by_word(model: Probeable, text: str, site: str) -> tuple[list[str], np.ndarray]:
    """For a site with no value at a position: each word gets what its removal takes away."""
    pieces = re.findall(r"\S{1,40}\s*", text)[:SHOWN_WORDS]
    without = ["".join(pieces[:at] + pieces[at + 1 :]) for at in range(len(pieces))]
    units = model.read(["".join(pieces), *without], (), [site]).of_documents[site]
    return pieces, units[0] - units[1:]


def colour(
    model: Probeable,
    captioned: Sequence[tuple[str, Document]],
    feature: str,
    units: Sequence[UnitRule],
    true_spans: Callable[[Document], Iterable[Span]],
) -> list[Passage]:
    """A unit's value is zero at its threshold."""
    traced = feature if model.sites[feature].per_position else model.sites[feature].pools
    traces = [
        _by_character(model, d.text, traced) if traced else _by_word(model, d.text, feature)
        for _, d in captioned
    ]
    numbers = [unit.unit for unit in units]
    centres = np.array([unit.threshold if traced else 0 for unit in units])
    signs = np.array([unit.sign for unit in units])
    centred = [(values[:, numbers] - centres) * signs for _, values in traces]
    edge = 100 if model.sites[feature].sparse else 95
    scale = np.percentile(np.abs(np.concatenate(centred)), edge, axis=0) + 1e-12

    def truth(document: Document, pieces: list[str]) -> list[bool]:
        inside = character_tags(document.text, true_spans(document)) != ""
        starts = np.cumsum([0, *map(len, pieces)])[:-1]
        return inside[starts].tolist() if traced else [False] * len(pieces)

    return [
        Passage(
            caption,
            list(
                zip(
                    pieces,
                    (99 * (values / scale).clip(-1, 1)).astype(int).tolist(),
                    truth(document, pieces),
                    strict=True,
                )
            ),
            cut=len("".join(pieces)) < len(document.text),
        )
        for (caption, document), (pieces, _), values in zip(captioned, traces, centred, strict=True)
    ]
