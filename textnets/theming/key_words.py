"""The words that show what a theme is about.

At a theme's edge lie clauses that only have its manner, as "it fell off" has that of "it broke".
Those that really have the theme nearly always use one of its words.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, compress, islice

import numpy as np

from textnets.models.themes.encoder import Encoder
from textnets.models.themes.network import NEVER_SURE, Members, Rule
from textnets.models.themes.reader import Read, Reader
from textnets.theming.names import EMPTY_WORDS

MOST_WORDS, SURE_SIMILARITY = 4000, 0.7
LEAST_SIMILARITY, LEAST_OF_NEAREST, RARE_SHARE = 0.35, 0.6, 0.01
LEAST_SHARE, LEAST_LIFT, LEAST_TYPICAL = 0.25, 4, 5


class KeyWords:
    def __init__(self, read: Read, reader: Reader, encoder: Encoder | None) -> None:
        """`read` has the training clauses."""
        self.read, self.counts = read, Counter(word for own in read.words for word in own)
        commonest = sorted(self.counts, key=lambda word: (-self.counts[word], word))
        telling = (x for x in commonest if x not in EMPTY_WORDS and not reader.products.named_in(x))
        self.words = list(islice(telling, MOST_WORDS))
        # Vectors that were made from the texts' own words are near for many poor reasons.
        self.vectors = None if reader.space.words.size else reader.vectors(self.words, encoder)

    def _elsewhere(self, members: np.ndarray) -> Callable[[str], float]:
        """Gives the share of the other clauses that have a word."""
        inside = Counter(chain(*members))
        return lambda word: (self.counts[word] - inside[word]) / len(self.read.words)

    def _usual(self, members: np.ndarray, least: float = LEAST_SHARE) -> Iterator[str]:
        """Yields the words that the most typical members use far more than other clauses do."""
        typical, elsewhere = (
            members[: max(len(members) // 2, LEAST_TYPICAL)],
            self._elsewhere(members),
        )
        for word, count in Counter(chain(*typical)).items():
            if count > max(least, LEAST_LIFT * elsewhere(word)) * len(typical):
                yield word

    def _near(self, vectors: np.ndarray, centres: np.ndarray, members: np.ndarray) -> set[str]:
        """Returns the words near a centre, except those that are common and not the members'."""
        similarities, elsewhere = vectors @ centres.T, self._elsewhere(members)
        least = (LEAST_OF_NEAREST * similarities.max(0, initial=0)).clip(LEAST_SIMILARITY)
        own, near = (
            set(self._usual(members, 0)),
            compress(self.words, (similarities >= least).any(1)),
        )
        return {word for word in near if word in own or elsewhere(word) < RARE_SHARE}

    def added_to(self, rule: Rule, members: Members) -> Rule:
        """A key word is usual in the theme, or its own vector is near a centre. Without such
        vectors, each centre has usual words of its own, and every member needs a key word."""
        clauses = members.clauses[np.isin(members.clauses, self.read.clauses)]
        own = self.read.where(self.read.clauses.searchsorted(clauses))
        if self.vectors is None:
            nearest = (own.vectors @ rule.centres.T).argmax(1)
            found = {x for at in np.unique(nearest) for x in self._usual(own.words[nearest == at])}
        else:
            found = {*self._usual(own.words), *self._near(self.vectors, rule.centres, own.words)}
        sure = NEVER_SURE if self.vectors is None else SURE_SIMILARITY
        return replace(rule, key_words=[x for x in self.words if x in found], sure_similarity=sure)
