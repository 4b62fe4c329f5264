"""Passages with a unit's value on each character, for the report."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from textnets.bundle import Model
from textnets.corpus.framing import PREFIX
from textnets.probing.activations import extract
from textnets.probing.documents import Document

SHOWN_CHARS, SHOWN_WORDS = 420, 40


def _clusters(text: str) -> list[str]:
    """Characters, with the marks and joined emoji that must be drawn with them."""
    clusters: list[str] = []
    for character in text:
        attached = unicodedata.category(character) in ("Mn", "Mc", "Me", "Sk", "Cf")
        if clusters and ((attached and not character.isascii()) or clusters[-1].endswith("\u200d")):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters


def _by_byte(model: Model, text: str, feature: str) -> tuple[list[str], np.ndarray]:
    pieces = _clusters(text[:SHOWN_CHARS])
    shown = "".join(pieces)
    ends = np.cumsum([len(piece.encode()) for piece in pieces], dtype=np.int64) + len(PREFIX) - 1
    states = extract(model, [Document(shown, shown)], [ends]).of_bytes
    return pieces, states["cell" if feature.endswith("cell") else "hidden"]


def _by_word(model: Model, text: str) -> tuple[list[str], np.ndarray]:
    """A pooled channel has no value at a byte. Each word gets what its removal takes away."""
    pieces = re.findall(r"\S{1,40}\s*", text)[:SHOWN_WORDS]
    without = ["".join(pieces[:at] + pieces[at + 1 :]) for at in range(len(pieces))]
    units = model.embed(["".join(pieces), *without])
    return pieces, units[0] - units[1:]


def colour(
    model: Model,
    captioned: Sequence[tuple[str, Document]],
    feature: str,
    units: Sequence[dict[str, Any]],
) -> list[dict[str, Any]]:
    """Each piece gets one value per unit, from -99 to 99: zero at its threshold, and signed."""
    by_word = feature == "pooled_channels"
    traces = [
        _by_word(model, d.text) if by_word else _by_byte(model, d.text, feature)
        for _, d in captioned
    ]
    numbers = [unit["unit"] for unit in units]
    centres = np.array([0 if by_word else unit["threshold"] for unit in units])
    signs = np.array([unit["sign"] for unit in units])
    centred = [(values[:, numbers] - centres) * signs for _, values in traces]
    scale = np.percentile(np.abs(np.concatenate(centred)), 95, axis=0) + 1e-12
    return [
        {
            "caption": caption,
            "pieces": list(
                zip(pieces, (99 * (values / scale).clip(-1, 1)).astype(int).tolist(), strict=True)
            ),
            "cut": len("".join(pieces)) < len(document.text),
        }
        for (caption, document), (pieces, _), values in zip(captioned, traces, centred, strict=True)
    ]
