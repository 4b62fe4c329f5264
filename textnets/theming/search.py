"""Finding and naming themes. No held-out rating or label decides which clauses a theme has."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textnets.features.text import terms
from textnets.models.themes.judging import CLEAR_TONE
from textnets.models.themes.network import Definition, Rule, ThemeFinder, members_of
from textnets.models.themes.reader import Read, Reader
from textnets.theming.clustering import (
    LEAST_COHERENCE,
    LEAST_SIMILARITY,
    Cluster,
    Stems,
    clusters_of,
)
from textnets.theming.edges import Edges
from textnets.theming.fitting import Models, fit_reader
from textnets.theming.key_words import KeyWords
from textnets.theming.names import Namer, by_typicality, restates_rating
from textnets.theming.sample import Sample

logger = logging.getLogger(__name__)

COMPLAINT_CLUSTERS, PRAISE_CLUSTERS, CLASS_CLUSTERS = 60, 15, 5  # at most, before they are merged
NEARLY_BEST = 0.96  # of the best correlation, so that milder complaints are not left out
SAME_THEME = 0.6


@dataclass(frozen=True)
class Search:
    sample: Sample
    is_training: np.ndarray
    reader: Reader
    read: Read
    edges: Edges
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

    def _least_tone(self, tones: np.ndarray, target: np.ndarray) -> float:
        """Returns the tone above which having a clause goes best with the target."""
        strongest = self.edges.strongest(self._owners, tones)
        order, counts = np.argsort(-strongest, kind="stable"), np.arange(1, len(target) + 1)
        correlations = target[order].cumsum() / np.sqrt(counts * (len(counts) + 1 - counts))
        correlations[strongest[order] <= 0] = 0
        if correlations.max() <= 0:
            return np.inf
        return float(strongest[order][correlations >= NEARLY_BEST * correlations.max()][-1])

    def _clusters(self, is_toned: np.ndarray, of_training: bool, most: int) -> list[Cluster]:
        own = self.read.where(is_toned & (self.is_training[self._owners] == of_training))
        return clusters_of(own.words, own.vectors, self._stems[of_training], most, self.seed)

    def themes(self, outcome: int, sign: int, target: np.ndarray, most: int) -> list[Definition]:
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
        return self.edges.drawn(themes, target)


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
    edges = Edges(sample, is_training, read, key_words, reader.judging is not None)
    search = Search(sample, is_training, reader, read, edges, seed)
    themes = [
        theme
        for outcome, sign, most in sides or [(0, -1, COMPLAINT_CLUSTERS), (0, 1, PRAISE_CLUSTERS)]
        for theme in search.themes(outcome, sign, sign * targets[:, outcome], most)
    ]
    named = _named(themes, read, sample, Namer(clauses.texts, reader), taken)
    return ThemeFinder(reader, labels, list(named)), read
