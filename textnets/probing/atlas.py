"""Every unit of one site, described without labels: the data behind the atlas's page."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textnets.corpus.polarity import NO, YES, polarity
from textnets.errors import UserError
from textnets.models.probeable import Probeable
from textnets.probing.concepts import MOST_CLASSES
from textnets.probing.documents import Document
from textnets.probing.peaks import (
    SAMPLED_ROWS,
    NameChecker,
    NameScores,
    Peaks,
    distinctive,
    strings_at,
    words_of,
)

STRONGEST, WEAKER_QUANTILES, NAMING_TEXTS = 8, (0.25, 0.5, 0.75), 40
BEFORE, PIECE, AFTER = 60, 40, 30  # characters of a context
BINS, NEAREST, LABELS = 20, 5, 3
MOST_VALUES = 2**26  # texts times units


@dataclass(frozen=True)
class Context:
    value: float
    before: str
    peak: str
    after: str


@dataclass(frozen=True)
class Neighbour:
    unit: int
    similarity: float


@dataclass(frozen=True)
class LabelCorrelation:
    label: str
    correlation: float


@dataclass(frozen=True)
class Histogram:
    low: float
    high: float
    texts: list[int]


@dataclass(frozen=True)
class UnitSummary:
    unit: int
    name: list[str]
    fires: float
    labels: list[LabelCorrelation]


@dataclass(frozen=True)
class AtlasUnit(UnitSummary):
    name_scores: NameScores | None
    sign: int
    peak: float
    histogram: Histogram
    strongest: list[Context]
    name_examples: list[Context]  # for the parts of its name that the strongest do not show
    weaker: list[Context]
    nearest: list[Neighbour]
    promotes: list[str]


@dataclass(frozen=True)
class AtlasSummary:
    site: str
    units: int
    never_fire: int
    first_units: list[UnitSummary]  # those that go most with a label, or else fire most


@dataclass(frozen=True)
class Atlas:
    site: str
    description: str
    per_position: bool
    sparse: bool
    deviations_to_fire: int  # for a dense unit, beyond its mean
    units: list[AtlasUnit]

    def summary(self) -> AtlasSummary:
        ranked = sorted(self.units, key=lambda u: ([x.correlation for x in u.labels], u.fires))
        first = [UnitSummary(u.unit, u.name, u.fires, u.labels) for u in ranked[::-1][:8]]
        never = sum(not unit.strongest for unit in self.units)
        return AtlasSummary(self.site, len(self.units), never, first)


def _short(value: Any) -> float:
    return float(f"{value:.3g}")


def _standardised(x: np.ndarray) -> np.ndarray:
    """Columns of unit length, whose products are correlations."""
    centred = x - x.mean(0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-12)


class AtlasBuilder:
    def __init__(
        self, model: Probeable, site: str, documents: Sequence[Document], peaks: Peaks
    ) -> None:
        self.model, self.site, self.documents, self.peaks = model, site, documents, peaks
        self.about, rows = model.sites[site], peaks.rows
        if self.about.sparse:
            self.side, self.rate = (
                np.zeros(self.about.width, int),
                peaks.firings / max(peaks.row_count, 1),
            )
            self.resting = np.zeros(self.about.width)
        else:  # a dense unit is described on the side of its longer tail
            self.resting = rows.mean(0)
            z = (rows - self.resting) / (rows.std(0) + 1e-12)
            self.side = ((z * z * z).mean(0) < 0).astype(int) * (not self.about.detects)
            self.rate = (z * (1 - 2 * self.side) > self.about.deviations_to_fire).mean(0)
        self.sign = 1 - 2 * self.side
        self.checker = NameChecker(peaks.checked_strings, peaks.checked_firings)
        self.values = np.take_along_axis(peaks.values, self.side[None, None], 1)[:, 0]

    @cached_property
    def _words(self) -> list[list[str]]:
        return [words_of(document.text) for document in self.documents]

    @cached_property
    def _texts_with_word(self) -> Counter[str]:
        return Counter(itertools.chain.from_iterable(self._words))

    def _span(self, text: int, unit: int) -> tuple[int, int]:
        assert self.peaks.spans is not None
        return tuple(self.peaks.spans[text, self.side[unit], unit].tolist())

    def _column(self, unit: int) -> int:
        return self.side[unit] * self.about.width + unit

    def _name(self, unit: int, ranked: np.ndarray) -> dict[str, int]:
        """Its parts that pass their check, each with the strongest text that shows it."""
        texts = ranked[~self.peaks.is_checked[ranked]][:NAMING_TEXTS].tolist()
        if self.about.per_position:
            strings = [strings_at(self.documents[at].text, *self._span(at, unit)) for at in texts]
            usual = self.peaks.strings, SAMPLED_ROWS * len(self.documents)
        else:
            strings = [self._words[at] for at in texts]
            usual = self._texts_with_word, len(self.documents)
        return {
            part: next(at for at, own in zip(texts, strings, strict=True) if part in own)
            for part in distinctive(strings, *usual, cover=self.about.per_position)
            if not self.checker.fails(part, self._column(unit))
        }

    def _context(self, unit: int, at: int, name: list[str]) -> Context:
        """In a whole document nothing is marked, and the part shown has a word of the name."""
        text = self.documents[at].text
        if self.about.per_position:
            start, end = self._span(at, unit)
            end, after = min(end, start + PIECE), AFTER
        else:
            places = (text.lower().find(word) for word in name)
            start = end = next((place for place in places if place >= 0), 0)
            after = AFTER + PIECE + max(BEFORE - start, 0)
        before, following = text[max(start - BEFORE, 0) : start], text[end : end + after]
        return Context(
            _short(self.values[at, unit]),
            f"…{before}" if start > BEFORE else before,
            text[start:end],
            f"{following}…" if end + after < len(text) else following,
        )

    def _nearest(self) -> list[list[Neighbour]]:
        directions = self.model.directions(self.site)
        if directions is None:
            directions = _standardised(self.peaks.rows * self.sign.astype(np.float32)).T
        found = []
        for start in range(0, len(directions), 512):
            alike = directions[start : start + 512] @ directions.T
            alike[np.arange(len(alike)), start + np.arange(len(alike))] = -np.inf
            for row in alike:
                best = np.argsort(-row)[: min(NEAREST, len(row) - 1)].tolist()
                found.append([Neighbour(unit, _short(row[unit])) for unit in best])
        return found

    def _labels(self) -> list[list[LabelCorrelation]]:
        counts = Counter(label for d in self.documents for label in d.labels)
        columns = {
            label: np.array([label in d.labels for d in self.documents])
            for label, _ in counts.most_common(MOST_CLASSES)
        }
        if any(d.ratings for d in self.documents):
            with contextlib.suppress(UserError):  # ratings that are not about sentiment
                classes, y = polarity(self.documents)
                columns |= {f"sentiment: {classes[side]}": y == side for side in (NO, YES)}
        if not columns:
            return [[] for _ in self.sign]
        # Means, because a longer text has a higher peak in every unit.
        y = _standardised(np.array(list(columns.values()), np.float32).T)
        correlations, names = (
            _standardised(self.peaks.means).T @ y * self.sign[:, None],
            list(columns),
        )
        least = max(0.1, 5 / len(self.documents) ** 0.5)  # far beyond chance, among many pairs
        return [
            [
                LabelCorrelation(names[at], _short(row[at]))
                for at in np.argsort(-row)[:LABELS]
                if row[at] > least
            ]
            for row in correlations
        ]

    def _unit(
        self,
        unit: int,
        nearest: list[Neighbour],
        labels: list[LabelCorrelation],
        promotes: list[str],
    ) -> AtlasUnit:
        values = self.values[:, unit]
        strength = (values - self.resting[unit]) * self.sign[unit]
        # Each text has one value, so none can appear twice.
        ranked = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > 0)]
        shown_by = self._name(unit, ranked)
        name, strongest = list(shown_by), ranked[:STRONGEST].tolist()
        shown = list(dict.fromkeys([*strongest, *shown_by.values()]))
        rest = ranked[~np.isin(ranked, shown)].tolist()
        parts = {at: [part for part in name if shown_by[part] == at] + name for at in shown}
        weaker = dict.fromkeys(rest[int(share * len(rest))] for share in WEAKER_QUANTILES if rest)
        counts, edges = np.histogram(
            (values[ranked] if self.about.sparse else values).astype(float), BINS
        )
        return AtlasUnit(
            unit,
            name,
            fires=_short(self.rate[unit]),
            labels=labels,
            name_scores=self.checker.scores(name, self._column(unit)),
            sign=int(self.sign[unit]),
            peak=_short(values[ranked[0]]) if len(ranked) else 0,
            histogram=Histogram(_short(edges[0]), _short(edges[-1]), counts.tolist()),
            strongest=[self._context(unit, at, parts[at]) for at in strongest],
            name_examples=[self._context(unit, at, parts[at]) for at in shown[len(strongest) :]],
            weaker=[self._context(unit, at, name) for at in weaker],
            nearest=nearest,
            promotes=promotes,
        )

    def build(self) -> Atlas:
        promoted, about = self.model.promoted(self.site), self.about
        related = zip(self._nearest(), self._labels(), strict=True)
        units = [
            self._unit(n, nearest, labels, promoted[self._column(n)] if promoted else [])
            for n, (nearest, labels) in enumerate(related)
        ]
        return Atlas(
            self.site,
            about.description,
            about.per_position,
            about.sparse,
            about.deviations_to_fire,
            units,
        )
