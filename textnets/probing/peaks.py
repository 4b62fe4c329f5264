"""Where each unit is strongest in each text: all that an atlas keeps of a model's units."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import regex
import scipy.sparse

from textnets.models.probeable import Probeable, Site, read_pieces
from textnets.probing.documents import Document
from textnets.probing.rows import texts_for

NAME_PARTS = 3
LEAST_PRECISION, LEAST_LIFT = 0.2, 1.5  # of a part; the lift is over the unit's rate of firing
READ_CHARS = 1000  # of each text, where units are read at each position
SAMPLED_ROWS = 2  # of each text
CHECKED_SHARE = 0.25  # of the texts, on which names are checked and not chosen
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\w{1,30}[#+]*")


def strings_at(text: str, start: int, end: int) -> list[str]:
    """A word and its endings; or, for one character, what leads up to it."""
    piece = text[start:end].strip().lower()
    if len(piece) > 1:
        return [piece, *(f"…{piece[-n:]}" for n in (3, 2) if n < len(piece))]
    before = (f"…{text[end - n : end].lower()}" for n in (2, 3, 4) if n <= end)
    return [text[start:end].lower().replace(" ", "␣"), *(x.replace(" ", "␣") for x in before)]


def distinctive(
    examples: Sequence[Collection[str]], everywhere: Mapping[str, int], total: int, cover: bool
) -> list[str]:
    """By each string's share of the examples, times the log of how much that exceeds its usual one.

    With `cover`, a later string must name examples that the earlier ones do not.
    """
    chosen: list[str] = []
    left = list(examples)
    counts = Counter(itertools.chain.from_iterable(left))

    def distinctiveness(string: str) -> float:
        share = counts[string] / len(examples)
        return share * math.log(share * total / (everywhere.get(string, 0) + 1))

    while len(chosen) < NAME_PARTS:
        repeated = [s for s, count in counts.items() if count > 1 or len(examples) == 1]
        # A whole word is a better name than an ending that says hardly more.
        best = max(
            repeated, key=lambda s: distinctiveness(s) * (0.8 if s[:1] == "…" else 1), default=None
        )
        if best is None or (chosen and distinctiveness(best) <= 0):
            break
        chosen.append(best)
        del counts[best]
        if cover:
            left = [strings for strings in left if best not in strings]
            counts = Counter(itertools.chain.from_iterable(left))
    return chosen


@dataclass(frozen=True)
class NameScores:
    """Of the rule "it fires where a part of its name is", on texts that did not choose the name."""

    precision: float
    recall: float


class NameChecker:
    def __init__(
        self, strings: Sequence[Collection[str]], firings: scipy.sparse.csr_matrix
    ) -> None:
        """Both are for each held-out row."""
        self.firings, self.rows_with = firings.tocsc(), defaultdict(list)
        for row, own in enumerate(strings):
            for string in own:
                self.rows_with[string].append(row)

    def _fired(self, column: int) -> np.ndarray:
        return self.firings.indices[slice(*self.firings.indptr[column : column + 2])]

    def scores(self, parts: Sequence[str], column: int) -> NameScores | None:
        """None if no held-out row has a part."""
        if not (said := {row for part in parts for row in self.rows_with.get(part, ())}):
            return None
        right = len(said.intersection((fired := self._fired(column)).tolist()))
        return NameScores(round(right / len(said), 2), round(right / max(len(fired), 1), 2))

    def fails(self, part: str, column: int) -> bool:
        rate = len(self._fired(column)) / max(self.firings.shape[0], 1)
        least, scores = (
            max(LEAST_PRECISION, min(LEAST_LIFT * rate, 0.9)),
            self.scores([part], column),
        )
        return scores is not None and scores.precision < least


def words_of(text: str) -> list[str]:
    return list(dict.fromkeys(_WORD.findall(text.lower())))


def _firing(site: Site, x: np.ndarray, usual: np.ndarray | None) -> scipy.sparse.csr_matrix:
    """(rows, sides times units). `usual` are other rows of a dense site."""
    if usual is None:
        return scipy.sparse.csr_matrix(x > 0)
    z = (x - usual.mean(0)) / (usual.std(0) + 1e-12)
    return scipy.sparse.csr_matrix(np.hstack([z, -z]) > site.deviations_to_fire)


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
        checks = is_checked, words, _firing(about, x[named:], None if about.sparse else x)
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
            checked.append(_firing(about, x, usual))
    checks = is_checked, checked_strings, scipy.sparse.vstack(checked, "csr")
    return Peaks(values, spans, np.concatenate(sampled), means, firings, count, strings, *checks)
