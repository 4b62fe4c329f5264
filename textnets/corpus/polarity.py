"""Whether each text is negative or positive, from its ratings or else its labels."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from textnets.errors import UserError
from textnets.io.readers.ratings import parse_rating

NO, YES, NEITHER = 0, 1, -1
_POSITIVE, _NEGATIVE = {"pos", "positive", "good"}, {"neg", "negative", "bad"}


class Judged(Protocol):
    """What all the copies of one text were given."""

    @property
    def labels(self) -> Sequence[str]: ...

    @property
    def ratings(self) -> Sequence[float]: ...


def agreed(sides: Iterable[int]) -> int:
    """A text whose copies disagree is left out."""
    distinct = set(sides)
    return distinct.pop() if len(distinct) == 1 else NEITHER


def polarity(documents: Sequence[Judged]) -> tuple[tuple[str, str], np.ndarray]:
    labels = {label for d in documents for label in d.labels}
    classes, said = ("negative", "positive"), [list[Any](d.ratings) for d in documents]
    rated = {rating for d in documents for rating in d.ratings}
    if len(rated) < 2 and all(parse_rating(label) is not None for label in labels):
        said = [list(map(parse_rating, d.labels)) for d in documents]
    values = sorted({number for numbers in said for number in numbers})
    if len(values) == 2 or values == [-1, 0, 1]:
        sides = {values[0]: NO, values[-1]: YES}
    elif len(values) > 2 and values[0] > 0 and values[-1] <= 5:
        sides = {value: YES if value >= 4 else NO if value <= 2 else NEITHER for value in values}
    else:
        said = [list(d.labels) for d in documents]
        sides = {
            x: int(x.lower() in _POSITIVE) for x in labels if x.lower() in _POSITIVE | _NEGATIVE
        }
        if len(set(sides.values())) != 2:
            if len(labels) != 2:
                raise UserError(
                    "Sentiment needs ratings of 1 to 5 stars, or a rating or label with two "
                    "values, and this data has neither. Name such a column with --rating-column."
                )
            classes = min(labels), max(labels)
            sides = {classes[0]: NO, classes[1]: YES}
    return classes, np.array([agreed(sides.get(x, NEITHER) for x in xs) for xs in said])
