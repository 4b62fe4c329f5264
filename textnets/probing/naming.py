"""A unit's name: the words or endings that set its strongest examples apart, and their test."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

NAME_PARTS = 3
LEAST_PRECISION, LEAST_LIFT = 0.2, 1.5  # of a part; the lift is over the unit's rate of firing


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
