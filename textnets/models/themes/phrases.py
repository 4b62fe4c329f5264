"""A clause as a bag of its words and pairs of words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from textnets.features.text import terms, tokens

NEGATIONS = frozenset(
    "not no never nothing none without cannot dont doesnt didnt wont cant hardly "  # noqa: SIM905
    "nicht nie kein keine pas jamais nunca sin não sem niet nooit не нет नहीं 不 没".split()
)
NEGATED, NEGATED_WORDS = "¬", 3
_CONTRACTED = re.compile(r"(?i)n['\u2019]t\b")


def phrases_of(clause: str) -> list[str]:
    """Returns its distinct words and pairs of words. A negated word is a word of its own, so
    "never broke" does not inherit the tone of "broke"."""
    words, reach = [], 0
    for word in tokens(_CONTRACTED.sub(" not", clause)):
        words.append(NEGATED + word if reach > 0 else word)
        reach = NEGATED_WORDS if word in NEGATIONS else reach - 1
    runs = () if clause.isascii() else terms(clause)  # for scripts without spaces
    return list(dict.fromkeys(chain(words, map(" ".join, pairwise(words)), runs)))


class Bags(NamedTuple):
    """The clauses' TF-IDF vectors, as the three arrays of a sparse matrix."""

    values: np.ndarray
    phrases: np.ndarray
    starts: np.ndarray

    def times(self, weights: np.ndarray) -> np.ndarray:
        values, phrases, starts = map(torch.from_numpy, self)
        table = torch.from_numpy(np.ascontiguousarray(weights, np.float32))
        return F.embedding_bag(
            phrases, table, starts[:-1], mode="sum", per_sample_weights=values
        ).numpy()


@dataclass(frozen=True)
class Vocabulary:
    phrases: list[str]
    idf: np.ndarray

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {phrase: number for number, phrase in enumerate(self.phrases)}

    def bags(self, clauses: Sequence[str]) -> Bags:
        numbers = self.numbers
        each = [[numbers[x] for x in phrases_of(clause) if x in numbers] for clause in clauses]
        counts = np.array(list(map(len, each)), int)
        phrases, rows = np.fromiter(chain(*each), np.int64), np.arange(len(each)).repeat(counts)
        lengths = np.sqrt(np.bincount(rows, self.idf[phrases] ** 2, len(each)))
        values = (self.idf[phrases] / lengths[rows]).astype(np.float32)
        return Bags(values, phrases, np.append(0, counts.cumsum()))
