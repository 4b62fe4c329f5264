"""Finding and naming themes. No held-out rating or label decides which clauses a theme has."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from textnets.features.text import terms
from textnets.models.themes.judging import CLEAR_TONE, MILD_TONES
from textnets.models.themes.network import Definition, Members, Rule, ThemeFinder, members_of
from textnets.models.themes.reader import Read, Reader
from textnets.theming.clustering import (
    LEAST_COHERENCE,
    LEAST_SIMILARITY,
    Cluster,
    Stems,
    clusters_of,
)
from textnets.theming.fitting import Models, fit_reader
from textnets.theming.key_words import KeyWords
from textnets.theming.names import Namer, by_typicality, restates_rating
from textnets.theming.sample import Sample

logger = logging.getLogger(__name__)

COMPLAINT_CLUSTERS, PRAISE_CLUSTERS, CLASS_CLUSTERS = 90, 15, 5  # at most, before they are merged
NEARLY_BEST = 0.96  # of the best correlation, so that milder complaints are not left out
SAME_THEME = 0.6
LEAST_OF_USUAL_TONE = 0.4
STRICTER_TONES = (0.55, 0.7)  # as shares of a theme's strong tone, which is its ninth decile
WEAK_EFFECT, LEAST_OF_CLEAR_COST = 0.8, 0.65
CONTENTED = 0.65  # of the way from the lowest rating to the highest
STRICTER_SIMILARITY, TIGHT_SIMILARITY, TIGHT_WORD_SHARE = 0.5, 0.57, 0.5


def _with_tone(theme: Definition, least: float) -> Definition:
    return replace(theme, rules=[replace(theme.rules[0], least_tone=least)])


@dataclass(frozen=True)
class Search:
    sample: Sample
    is_training: np.ndarray
    reader: Reader
    read: Read
    key_words: KeyWords
    seed: int

    @cached_property
    def _owners(self) -> np.ndarray:
        return self.sample.clauses.owners[self.read.clauses]

    @cached_property
    def _stems(self) -> dict[bool, Stems]:
        """Counts the stems in the training clauses, and in the held-out ones."""
        clauses = self.sample.clauses
        parts = {x: np.flatnonzero(self.is_training[clauses.owners] == x) for x in (True, False)}
        return {x: Stems.of(list(map(terms, clauses.at(own)))) for x, own in parts.items()}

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
        return clusters_of(own.words, own.vectors, self._stems[of_training], most, self.seed)

    def _are_contented(self, theme: Definition, texts: np.ndarray) -> bool:
        """Whether these training texts have good ratings, although the theme is a complaint."""
        if self.sample.by != "rating" or theme.sign > 0 or not texts.any():
            return False
        stars = self.sample.outcome(None)[self.is_training]
        return bool(stars[texts].mean() > stars.min() + CONTENTED * np.ptp(stars))

    def _stricter_tone(self, theme: Definition, members: Members, target: np.ndarray) -> float:
        """Leaves out a complaint's mildest clauses if they only touch its subject, as "a cheap
        cable" may. Their texts are then contented, and show little effect."""
        least = theme.rules[0].least_tone
        tones = self._strongest(self.sample.clauses.owners[members.clauses], members.tones)
        if self.reader.judging or not len(own := tones[tones > -np.inf]):
            return least
        least = max(least, LEAST_OF_USUAL_TONE * float(np.median(own)))
        for cut in (share * float(np.quantile(own, 0.9)) for share in STRICTER_TONES):
            if self._are_contented(theme, is_mild := (tones >= least) & (tones < cut)):
                is_weak = target[is_mild].mean() < WEAK_EFFECT * target[tones >= cut].mean()
                least = cut if is_weak else least
        return least

    def _stricter_similarity(self, theme: Definition, members: Members) -> float:
        """Leaves out a complaint's least typical clauses for the same reason."""
        own = self._strongest(self.sample.clauses.owners[members.clauses], members.similarities)
        is_loose = self._are_contented(theme, (own > 0) & (own < STRICTER_SIMILARITY))
        return STRICTER_SIMILARITY if is_loose else LEAST_SIMILARITY

    def _narrowed(self, theme: Definition, members: Members, target: np.ndarray) -> Definition:
        tone = self._stricter_tone(theme, members, target)
        rule = Rule(theme.rules[0].centres, tone, self._stricter_similarity(theme, members))
        return replace(theme, rules=[self.key_words.added_to(rule, members)])

    def _milder(self, theme: Definition, members: Members, target: np.ndarray) -> Definition:
        """Takes in the clauses that the judge doubts, if they cost what the clear ones do."""
        tones = self._strongest(self.sample.clauses.owners[members.clauses], members.tones)
        clear, least = target[tones >= CLEAR_TONE], CLEAR_TONE
        for cut in MILD_TONES if len(clear) else ():
            if len(mild := target[(tones >= cut) & (tones < least)]):
                error = clear.std() / len(mild) ** 0.5
                if mild.mean() - error < LEAST_OF_CLEAR_COST * clear.mean():
                    break
            least = cut
        return _with_tone(theme, least)

    def _is_tight(self, theme: Definition, members: Members) -> bool:
        """Whether its held-out clauses lie near it, or most have one key word. Any few clauses
        lie near their own mean, so only held-out ones can show a mixed bag."""
        if self.sample.by != "rating":  # A class's themes may be as broad as the class.
            return True
        is_held_out = ~self.is_training[self.sample.clauses.owners[members.clauses]]
        words = self.read.words[self.read.clauses.searchsorted(members.clauses[is_held_out])]
        stems = Stems.of([own.intersection(theme.rules[0].key_words) for own in words])
        return bool(len(words)) and (
            max(stems.counts.values(), default=0) >= TIGHT_WORD_SHARE * len(words)
            or bool(members.similarities[is_held_out].mean() >= TIGHT_SIMILARITY)
        )

    def themes(
        self, outcome: int, sign: int, target: np.ndarray, most: int
    ) -> Iterator[Definition]:
        """`target` is the training texts' outcome, centred and times the sign."""
        tones = sign * self.read.tones[:, outcome]
        least = CLEAR_TONE if self.reader.judging else self._least_tone(tones, target)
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
        themes = list(map(self._narrowed, themes, members_of(themes, self.read), repeat(target)))
        if self.reader.judging and sign < 0:
            widest = members_of([_with_tone(x, MILD_TONES[-1]) for x in themes], self.read)
            themes = list(map(self._milder, themes, widest, repeat(target)))
        for theme, members in zip(themes, members_of(themes, self.read), strict=True):
            yield replace(theme, is_sound=theme.is_sound and self._is_tight(theme, members))


def _named(
    themes: list[Definition], read: Read, sample: Sample, namer: Namer, taken: set[str]
) -> Iterator[Definition]:
    texts = sample.clauses.texts
    for theme, members in zip(themes, members_of(themes, read), strict=True):
        label = None if sample.by == "rating" else sample.classes[theme.outcome]
        if clauses := [texts[at] for at in by_typicality(members, sample, theme.sign, label)]:
            name = namer.name(clauses, taken)
            taken.add(name.lower())
            hidden = list(map(namer.products.hidden_in, clauses))
            restates = sample.by == "rating" and restates_rating(hidden, theme.sign)
            yield replace(theme, name=name, restates_rating=restates)


def find_themes(
    sample: Sample,
    is_training: np.ndarray,
    models: Models,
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
    reader = fit_reader(clauses, is_training, targets, sample.families, by_rating, models, seed)
    read = reader.read(clauses, models.encoder)
    logger.info("Grouping the clauses into themes.")
    sides = [(at, 1, CLASS_CLUSTERS) for at in range(len(labels))]
    training = read.where(is_training[clauses.owners[read.clauses]])
    key_words = KeyWords(training, reader, models.encoder)
    search = Search(sample, is_training, reader, read, key_words, seed)
    themes = [
        theme
        for outcome, sign, most in sides or [(0, -1, COMPLAINT_CLUSTERS), (0, 1, PRAISE_CLUSTERS)]
        for theme in search.themes(outcome, sign, sign * targets[:, outcome], most)
    ]
    named = _named(themes, read, sample, Namer(clauses.texts, reader), taken)
    return ThemeFinder(reader, labels, list(named)), read
