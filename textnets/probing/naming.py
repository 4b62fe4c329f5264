"""A unit's name: the words or endings that set its strongest examples apart."""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

NAME_PARTS = 3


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
