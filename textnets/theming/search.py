"""Finding and naming themes. No held-out rating or label decides which clauses a theme has."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textnets.models.themes.network import Definition, Members, Rule, ThemeFinder, members_of
from textnets.models.themes.reader import Encode, Read
from textnets.theming.clustering import LEAST_SIMILARITY, Cluster, clusters_of, stems_of
from textnets.theming.fitting import fit_reader
from textnets.theming.names import Namer, by_typicality, restates_rating
from textnets.theming.sample import Sample

logger = logging.getLogger(__name__)

COMPLAINT_CLUSTERS, PRAISE_CLUSTERS, CLASS_CLUSTERS = 45, 15, 5  # at most, before they are merged
NEARLY_BEST = 0.96  # of the best correlation, so that milder complaints are not left out
LEAST_COHERENCE, SAME_THEME = 0.5, 0.6
LEAST_OF_USUAL_TONE = 0.4
STRICTER_TONES = (0.55, 0.7)  # as shares of a theme's strong tone, which is its ninth decile
WEAK_EFFECT = 0.8
INDIFFERENT, CONTENTED = 0.5, 0.65  # of the way from the lowest rating to the highest
# Clauses under each similarity are left out if their texts' mean rating is above its level.
STRICTER_SIMILARITIES = ((0.5, INDIFFERENT), (0.58, CONTENTED))


@dataclass(frozen=True)
class Search:
    sample: Sample
    is_training: np.ndarray
    read: Read
    seed: int

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.sample.clauses.owners[self.read.clauses]

    @cached_property
    def _stems(self) -> dict[bool, Counter[str]]:
        """Counts the stems in the training clauses, and in the held-out ones."""
        clauses, counts = self.sample.clauses, {True: Counter[str](), False: Counter[str]()}
        for clause, is_own in zip(clauses.texts, self.is_training[clauses.owners], strict=True):
            counts[bool(is_own)].update(stems_of(clause))
        return counts

    def _strongest(self, owners: np.ndarray, tones: np.ndarray) -> np.ndarray:
        """Returns each training text's highest value."""
        strongest = np.full(len(self.is_training), -np.inf)
        np.maximum.at(strongest, owners, tones)
        return strongest[self.is_training]

    def _least_tone(self, tones: np.ndarray, target: np.ndarray) -> float:
        """Returns the tone above which having a clause goes best with the target."""
        strongest = self._strongest(self._owners, tones)
        order, counts = np.argsort(-strongest, kind="stable"), np.arange(1, len(target) + 1)
        correlations = target[order].cumsum() / np.sqrt(counts * (len(counts) + 1 - counts))
        correlations[strongest[order] <= 0] = 0
        if correlations.max() <= 0:
            return np.inf
        return float(strongest[order][correlations >= NEARLY_BEST * correlations.max()][-1])

    def _clusters(self, is_toned: np.ndarray, of_training: bool, most: int) -> list[Cluster]:
        own = self.read.where(is_toned & (self.is_training[self._owners] == of_training))
        texts = [self.sample.clauses.texts[at] for at in own.clauses]
        return clusters_of(texts, own.vectors, self._stems[of_training], most, self.seed)

    def _stricter(self, theme: Definition, members: Members, target: np.ndarray) -> Rule:
        """Leaves out a complaint's mildest and least typical clauses if they only touch its
        subject, as "a cheap cable" may. Their texts are then contented, and show little effect."""
        owners, rule = self.sample.clauses.owners[members.clauses], theme.rules[0]
        tones = self._strongest(owners, members.tones)
        if not len(own := tones[tones > -np.inf]):
            return rule
        least = max(rule.least_tone, LEAST_OF_USUAL_TONE * float(np.median(own)))
        if self.sample.by != "rating" or theme.sign > 0:
            return replace(rule, least_tone=least)
        stars = self.sample.outcome(None)[self.is_training]

        def are_above(texts: np.ndarray, share: float) -> bool:
            return bool(texts.any() and stars[texts].mean() > stars.min() + share * np.ptp(stars))

        for cut in (share * float(np.quantile(own, 0.9)) for share in STRICTER_TONES):
            is_mild = (tones >= least) & (tones < cut)
            strong_effect = target[tones >= cut].mean()
            is_weak = is_mild.any() and target[is_mild].mean() < WEAK_EFFECT * strong_effect
            if is_weak and are_above(is_mild, CONTENTED):
                least = cut
        similarities = self._strongest(owners, members.similarities)
        floors = [
            floor
            for floor, share in STRICTER_SIMILARITIES
            if are_above((similarities > 0) & (similarities < floor), share)
        ]
        return Rule(rule.centres, least, max(floors, default=LEAST_SIMILARITY))

    def themes(
        self, outcome: int, sign: int, target: np.ndarray, most: int
    ) -> Iterator[Definition]:
        """`target` is the training texts' outcome, centred and times the sign."""
        tones = sign * self.read.tones[:, outcome]
        least = self._least_tone(tones, target)
        held_out = self._clusters(tones >= least, False, most)
        again = [x for own in held_out for x in (own.direction, *own.centres)]
        themes = [
            Definition(
                [0],
                "",
                outcome,
                sign,
                [Rule(own.centres, least, LEAST_SIMILARITY)],
                is_sound=own.coherence >= LEAST_COHERENCE
                and any(own.direction @ other >= SAME_THEME for other in again),
            )
            for own in self._clusters(tones >= least, True, most)
        ]
        for theme, members in zip(themes, members_of(themes, self.read), strict=True):
            yield replace(theme, rules=[self._stricter(theme, members, target)])


def _named(
    themes: list[Definition], read: Read, sample: Sample, namer: Namer, taken: set[str]
) -> Iterator[Definition]:
    texts = sample.clauses.texts
    for theme, members in zip(themes, members_of(themes, read), strict=True):
        label = None if sample.by == "rating" else sample.classes[theme.outcome]
        if clauses := [texts[at] for at in by_typicality(members, sample, theme.sign, label)]:
            name = namer.name(clauses, taken)
            taken.add(name.lower())
            restates = sample.by == "rating" and restates_rating(clauses, theme.sign)
            yield replace(theme, name=name, restates_rating=restates)


def find_themes(
    sample: Sample,
    is_training: np.ndarray,
    encode: Encode | None,
    needs_word_vectors: bool,
    seed: int,
    taken: set[str],
) -> tuple[ThemeFinder, Read]:
    """Returns themes that are not yet numbered or tested. No name is among the `taken` ones."""
    by_rating = sample.by == "rating"
    labels = [] if by_rating else sample.classes
    outcomes: list[str | None] = [*labels] or [None]
    targets = np.column_stack([sample.regression(label, is_training).y for label in outcomes])
    clauses = sample.clauses
    logger.info("Learning the tones of %s clauses.", f"{len(clauses.texts):,}")
    reader = fit_reader(
        clauses, is_training, targets, sample.families, by_rating, encode, needs_word_vectors, seed
    )
    read = reader.read(clauses, encode)
    logger.info("Grouping the clauses into themes.")
    sides = [(at, 1, CLASS_CLUSTERS) for at in range(len(labels))]
    search = Search(sample, is_training, read, seed)
    themes = [
        theme
        for outcome, sign, most in sides or [(0, -1, COMPLAINT_CLUSTERS), (0, 1, PRAISE_CLUSTERS)]
        for theme in search.themes(outcome, sign, sign * targets[:, outcome], most)
    ]
    named = _named(themes, read, sample, Namer(clauses.texts, reader), taken)
    return ThemeFinder(reader, labels, list(named)), read
