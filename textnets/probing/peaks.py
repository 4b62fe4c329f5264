"""Where each unit is strongest in each text: all that an atlas keeps of a model's units."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
import scipy.sparse

from textnets.models.probeable import Probeable, read_pieces
from textnets.probing.activations import texts_for
from textnets.probing.documents import Document
from textnets.probing.naming import strings_at

READ_CHARS = 1000  # of each text, where units are read at each position
SAMPLED_ROWS = 2  # of each text
CHECKED_SHARE = 0.25  # of the texts, on which names are checked and not chosen
DEVIATIONS_TO_FIRE = 2  # for a dense unit, beyond its mean
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w{1,30}[#+]*")


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text.lower())))


def _firing(x: np.ndarray, usual: np.ndarray | None) -> scipy.sparse.csr_matrix:
    """(rows, sides times units). `usual` are other rows of a dense site."""
    if usual is None:
        return scipy.sparse.csr_matrix(x > 0)
    z = (x - usual.mean(0)) / (usual.std(0) + 1e-12)
    return scipy.sparse.csr_matrix(np.hstack([z, -z]) > DEVIATIONS_TO_FIRE)


@dataclass(frozen=True)
class Peaks:
    """A dense unit has two sides, its highest value and its lowest. A sparse one has the first."""

    values: np.ndarray  # (texts, sides, units)
    spans: np.ndarray | None  # (texts, sides, units, 2), for a site of positions
    rows: np.ndarray  # (any, units): a random sample of a dense site's rows
    means: np.ndarray  # (texts, units)
    firings: np.ndarray  # (units): rows above zero
    row_count: int
    strings: Counter[str]  # at a random sample of the positions
    is_checked: np.ndarray  # (texts)
    checked_strings: list[list[str]]  # for each row of those texts
    checked_firings: scipy.sparse.csr_matrix

    @classmethod
    def join(cls, parts: Sequence["Peaks"]) -> "Peaks":
        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(part, name) for part in parts])

        return cls(
            joined("values"),
            None if parts[0].spans is None else joined("spans"),
            joined("rows"),
            joined("means"),
            np.sum([part.firings for part in parts], 0),
            sum(part.row_count for part in parts),
            sum((part.strings for part in parts), Counter()),
            joined("is_checked"),
            [strings for part in parts for strings in part.checked_strings],
            scipy.sparse.vstack([part.checked_firings for part in parts], "csr"),
        )


def read_peaks(model: Probeable, site: str, documents: Sequence[Document]) -> Peaks:
    texts, about = texts_for(model, documents), model.sites[site]
    sides = 1 if about.sparse else 2
    named = len(texts) - int(CHECKED_SHARE * len(texts))
    is_checked = np.arange(len(texts)) >= named
    if not about.per_position:
        x = model.read(texts, (), [site]).of_documents[site]
        rows = x[:0] if about.sparse else x
        words = [words_of(document.text) for document in documents[named:]]
        checks = is_checked, words, _firing(x[named:], None if about.sparse else x)
        return Peaks(
            np.stack([x] * sides, 1), None, rows, x, (x > 0).sum(0), len(x), Counter(), *checks
        )

    texts, random = [text[:READ_CHARS] for text in texts], np.random.default_rng(0)
    values = np.zeros((len(texts), sides, about.width), np.float32)
    spans, means = np.zeros((*values.shape, 2), np.int16), np.zeros_like(values[:, 0])
    sampled, strings = [means[:0]], Counter[str]()
    firings, count, usual = np.zeros(about.width, int), 0, None
    checked_strings, checked = [], [scipy.sparse.csr_matrix((0, sides * about.width), dtype=bool)]
    for at, (pieces, x) in enumerate(read_pieces(model, texts, site)):
        if not len(x):
            continue
        best = np.stack([x.argmax(0)] if about.sparse else [x.argmax(0), x.argmin(0)])
        values[at], spans[at], means[at] = (
            np.take_along_axis(x, best, 0),
            pieces.spans[best],
            x.mean(0),
        )
        firings, count = firings + np.count_nonzero(x > 0, 0), count + len(x)
        drawn = random.integers(len(x), size=SAMPLED_ROWS)
        sampled += [] if about.sparse else [x[drawn]]
        for start, end in pieces.spans[drawn].tolist():
            strings.update(strings_at(texts[at], start, end))
        if at >= named:
            usual = np.concatenate(sampled) if usual is None and not about.sparse else usual
            checked_strings += [strings_at(texts[at], *span) for span in pieces.spans.tolist()]
            checked.append(_firing(x, usual))
    checks = is_checked, checked_strings, scipy.sparse.vstack(checked, "csr")
    return Peaks(values, spans, np.concatenate(sampled), means, firings, count, strings, *checks)
