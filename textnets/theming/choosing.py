"""Choosing candidates for themes. Nothing here reads the test part's ratings or labels."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.linear_model import lars_path

from textnets.theming.effects import Regression
from textnets.theming.names import Namer, coverage, restates_rating
from textnets.theming.sentences import Sentences

# For a rating, by the sign of the effect: how many themes, and how many more that only restate it.
THEMES_BY_SIGN, RESTATING_THEMES = {-1: 20, 1: 10}, 3
THEMES_FOR_A_CLASS, CANDIDATES_FOR_A_THEME = 5, 4
LEAST_TEXTS = 10  # with a theme, in each part
CUTS = (0.25, 0.4, 0.55, 0.7)  # of a unit's strong value, since it also fires weakly elsewhere
MOST_SHARE = 0.15  # of the texts. A commoner theme is a manner of speaking, and has no true name.
COPY_COSINE, COPY_OVERLAP, COPY_EFFECT = 0.55, 0.6, 0.6
COMPLAINING_SHARE = 0.1  # of all sentences, those with the lowest tone
LEAST_COVERAGE = 0.6  # of a complaint's sentences by its name


@dataclass(frozen=True)
class Pool:
    """Sentences among which themes are sought, and against which they are named."""

    holds: np.ndarray  # for each sentence
    namer: Namer
    centre: np.ndarray  # what they all have in common, as the dictionary rebuilds it


@dataclass(frozen=True)
class Candidate:
    pool: Pool
    units: list[int]
    sentences: np.ndarray  # that have it, the strongest first
    # These two are from the training part.
    effect: float
    z: float


def _strongest_first(candidates: Sequence[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda own: -abs(own.z))


@dataclass(frozen=True)
class Chooser:
    sentences: Sentences
    is_test: np.ndarray
    directions: np.ndarray  # of the dictionary's units

    def _training_sentences(self, numbers: np.ndarray) -> list[str]:
        numbers = numbers[~self.is_test[self.sentences.owners[numbers]]]
        return [self.sentences.texts[at] for at in numbers]

    def _mean(self, sentences: np.ndarray) -> np.ndarray:
        return self.sentences.by_row[sentences].mean(0).A1 @ self.directions

    def _pool(self, holds: np.ndarray) -> Pool:
        numbers = np.flatnonzero(holds)
        return Pool(holds, Namer(self._training_sentences(numbers)), self._mean(numbers))

    @cached_property
    def _everything(self) -> Pool:
        return self._pool(np.ones(len(self.sentences.texts), bool))

    def name(self, candidate: Candidate) -> list[str]:
        return candidate.pool.namer.parts(self._training_sentences(candidate.sentences))

    def texts_with(self, candidates: Sequence[Candidate]) -> np.ndarray:
        """(texts, candidates)"""
        return np.stack([self.sentences.texts_with(own.sentences) for own in candidates], 1)

    def _options(self, pool: Pool, y: np.ndarray, most_share: float) -> list[list[Candidate]]:
        """For each unit, its thresholds, from the one that goes best with `y` to the worst."""
        found, place = [], np.cumsum(~self.is_test) - 1
        for unit in range(len(self.directions)):
            sentences, values = self.sentences.firings(unit)
            order = np.argsort(-values, kind="stable")
            sentences, values, options = sentences[order], values[order], []
            for cut in CUTS if len(values) else ():
                is_strong = values >= cut * values[len(values) // 20]
                kept = sentences[is_strong & pool.holds[sentences]]
                texts = np.unique(self.sentences.owners[kept])
                if LEAST_TEXTS <= len(texts := texts[~self.is_test[texts]]) <= most_share * len(y):
                    total, weight = y[place[texts]].sum(), len(texts) * (1 - len(texts) / len(y))
                    z = total / (y.std() * weight**0.5 or 1)
                    options.append(Candidate(pool, [unit], kept, total / weight, z))
            if options:
                found.append(_strongest_first(options))
        return found

    def _complaints(self, tones: np.ndarray, y: np.ndarray) -> list[Candidate]:
        """Units among the sentences of lowest tone, since a unit knows a subject but fires on
        "it broke" and "it never broke" alike. Any set of those sentences goes with a low rating,
        so a candidate must also have a subject, which a name that covers it shows."""
        pool, found = self._pool(tones <= np.quantile(tones, COMPLAINING_SHARE)), []
        for options in self._options(pool, y, MOST_SHARE):
            for own in (own for own in options if own.z < -2):
                sentences = self._training_sentences(own.sentences)
                if coverage(self.name(own), sentences) >= LEAST_COVERAGE:
                    found.append(own)
                    break
        return _strongest_first(found)

    def _meaning(self, candidate: Candidate) -> np.ndarray:
        """The direction in which its sentences differ from the rest of their pool."""
        mean = self._mean(candidate.sentences) - candidate.pool.centre
        return mean / (np.linalg.norm(mean) or 1)

    def _merged(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """A broad unit with a weak effect is no copy of a sharp one that it contains."""
        kept: list[Candidate] = []
        meanings = {own.units[0]: self._meaning(own) for own in candidates}

        def are_copies(first: Candidate, second: Candidate) -> bool:
            cosine = meanings[first.units[0]] @ meanings[second.units[0]]
            shared = np.isin(second.sentences, first.sentences).mean()
            is_alike = COPY_EFFECT < first.effect / second.effect < 1 / COPY_EFFECT
            return is_alike and (cosine > COPY_COSINE or shared > COPY_OVERLAP)

        for own in candidates:
            at = next((at for at, other in enumerate(kept) if are_copies(other, own)), None)
            if at is None:
                kept.append(own)
            else:
                new = own.sentences[~np.isin(own.sentences, kept[at].sentences)]
                sentences = np.concatenate([kept[at].sentences, new])
                kept[at] = replace(kept[at], units=kept[at].units + own.units, sentences=sentences)
        return kept

    def _by_lasso(
        self, candidates: list[Candidate], training: Regression, count: int
    ) -> list[Candidate]:
        """The first to enter, which leaves out those that add nothing to the others."""
        if len(candidates) <= count:
            return candidates
        x = training.residual(self.texts_with(candidates)[~self.is_test])
        with warnings.catch_warnings(action="ignore"):  # It warns of columns that are alike.
            active = lars_path(x / (x.std(0) + 1e-12), training.y, max_iter=count)[1]
        return [candidates[at] for at in active]

    def for_class(self, training: Regression, share: float) -> list[Candidate]:
        """`share` is that of the texts which the class has."""
        each = self._options(self._everything, training.y, max(MOST_SHARE, share))
        candidates = _strongest_first([best for best, *_ in each if best.z > 0])
        merged = self._merged(candidates[: CANDIDATES_FOR_A_THEME * THEMES_FOR_A_CLASS])
        return self._by_lasso(merged, training, THEMES_FOR_A_CLASS)

    def for_rating(self, training: Regression, tones: np.ndarray) -> list[Candidate]:
        """Each sign has its own places, or complaints would take them all."""
        complaints, chosen = self._complaints(tones, training.y), []
        taken = {own.units[0] for own in complaints}
        each = self._options(self._everything, training.y, MOST_SHARE)
        plain = _strongest_first([best for best, *_ in each])
        by_sign = {
            -1: complaints + [own for own in plain if own.z < 0 and own.units[0] not in taken],
            1: [own for own in plain if own.z > 0],
        }
        for sign, count in THEMES_BY_SIGN.items():
            by_kind: dict[bool, list[Candidate]] = {False: [], True: []}
            merged = self._merged(by_sign[sign][: 2 * CANDIDATES_FOR_A_THEME * count])
            names = list(map(self.name, merged))
            for own, name in zip(merged, names, strict=True):
                if name or not any(names):  # In a script without spaces, none may have a name.
                    by_kind[restates_rating(name)].append(own)
            chosen += self._by_lasso(by_kind[False], training, count)
            chosen += by_kind[True][:RESTATING_THEMES]
        return chosen
