"""Measuring themes on a sample: their effects, whether they are confirmed, and their quotations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textnets.corpus.copies import effective_count
from textnets.models.themes.clauses import without_line_tags
from textnets.models.themes.network import Definition, Members, ThemeFinder
from textnets.records import Json, from_json, to_json
from textnets.theming.effects import Effect, beyond_chance
from textnets.theming.names import by_typicality
from textnets.theming.results import Review, Theme
from textnets.theming.sample import Sample

LEAST_FAMILIES, LEAST_HELD_OUT_FAMILIES = 10, 5  # that have a confirmed theme
LEAST_OWN_EFFECT = 0.2  # A theme with less of its effect beside the others only accompanies them.
EXAMPLES, REVIEWS = 3, 8
_MEASURED = ("effect", "interval", "effect_beside_others", "interval_beside_others", "confirmed")


def measured_of(theme: Theme) -> Json:
    """Returns what a registered version keeps. It has no quotations, which are people's texts."""
    return {key: to_json(getattr(theme, key)) for key in _MEASURED}


def place_of(theme: Theme) -> tuple[bool, bool, str, bool, float]:
    """Sorts the confirmed themes first, and among them the complaints that cost most."""
    size = abs(theme.share * theme.effect)
    return theme.restates_rating, not theme.confirmed, theme.label or "", theme.effect > 0, -size


@dataclass(frozen=True)
class Measurer:
    sample: Sample
    finder: ThemeFinder
    members: Sequence[Members]  # of each of the finder's themes

    @cached_property
    def has(self) -> np.ndarray:
        """(texts, themes)"""
        columns = [self.sample.clauses.texts_with(own.clauses) for own in self.members]
        return np.array(columns, bool).reshape(len(columns), len(self.sample.rows)).T

    def _label(self, theme: Definition) -> str | None:
        return self.finder.labels[theme.outcome] if self.finder.labels else None

    def _reviews(self, theme: Definition, members: Members) -> list[Review]:
        clauses, found = self.sample.clauses, dict[str, Review]()
        for at in by_typicality(members, self.sample, theme.sign, self._label(theme)):
            if len(found) == REVIEWS:
                break
            row, clause = self.sample.rows[clauses.owners[at]], clauses.texts[at]
            review = Review(clause, without_line_tags(row.text), row.rating, row.label)
            if all(own.text != review.text for own in found.values()):
                found.setdefault(clause.lower().rstrip(".!"), review)
        return list(found.values())

    def _theme(self, at: int, measured: Json) -> Theme:
        theme, reviews = (
            self.finder.themes[at],
            self._reviews(self.finder.themes[at], self.members[at]),
        )
        described = {
            "unit": theme.numbers[0],
            "units": theme.numbers,
            "name": theme.name,
            "label": self._label(theme),
            "share": float(self.has[:, at].mean()),
            "restates_rating": theme.restates_rating,
            "examples": [review.sentence for review in reviews[:EXAMPLES]],
            "reviews": [],
        }
        found = replace(from_json(Theme, described | measured), reviews=reviews)
        # The share and the effect are both uncertain.
        error = (found.interval[1] - found.interval[0]) / np.ptp(Effect(0, 1).interval)
        share_variance = found.share * (1 - found.share) / effective_count(self.sample.families)
        variance = (found.share * error) ** 2 + found.effect**2 * share_variance
        gain = Effect(-found.share * found.effect, float(np.sqrt(variance)))
        return replace(found, gain=gain.value, gain_interval=gain.interval)

    @property
    def _shown(self) -> list[int]:
        return [at for at, theme in enumerate(self.finder.themes) if not theme.is_dropped]

    def as_registered(self) -> dict[int, Theme]:
        """Returns the themes by their places, with the effects that were measured before."""
        return {at: self._theme(at, self.finder.themes[at].measured) for at in self._shown}

    def _is_common(self, at: int, is_test: np.ndarray) -> bool:
        families, has_theme = self.sample.families, self.has[:, at]
        held_out = len({*families[has_theme & is_test]})
        return len({*families[has_theme]}) >= LEAST_FAMILIES and held_out >= LEAST_HELD_OUT_FAMILIES

    def tested(self, is_measured: np.ndarray, is_test: np.ndarray) -> dict[int, Theme]:
        """Returns the themes by their places.

        Effects come from the `is_measured` texts, none of whose tones saw its own rating. Only
        the `is_test` ones, which had no part in choosing anything, can confirm a theme.
        """
        themes, has = self.finder.themes, self.has
        alone, beside, z_scores = {}, dict[int, Effect](), {}
        for side in {(themes[at].outcome, themes[at].sign) for at in self._shown}:
            places = [at for at in self._shown if (themes[at].outcome, themes[at].sign) == side]
            label = self._label(themes[places[0]])
            regression, test = (self.sample.regression(label, x) for x in (is_measured, is_test))
            # A theme that restates the rating would take the credit from what caused it.
            causes = [at for at in places if not themes[at].restates_rating]
            for together in filter(None, (places, causes)):
                effects = regression.together(has[is_measured][:, together])
                beside |= dict(zip(together, effects, strict=True))
            # Other complaints can hide a mild one, so the better of two tests counts. Both are
            # one-sided, so the two-sided level allows for the choice.
            held_out = has[is_test][:, places]
            for at, column, joint in zip(places, held_out.T, test.together(held_out), strict=True):
                alone[at] = regression.alone(has[is_measured, at])
                if themes[at].is_sound and self._is_common(at, is_test):
                    z_scores[at] = max(side[1] * test.alone(column).z, side[1] * joint.z, 0)
        passed = dict(zip(z_scores, beyond_chance(list(z_scores.values())), strict=True))

        def measured(at: int) -> Json:
            own, whole = (themes[at].sign * effects[at].value for effects in (beside, alone))
            confirmed = passed.get(at, False) and whole > 0 and own > LEAST_OWN_EFFECT * whole
            values = alone[at].value, alone[at].interval, beside[at].value, beside[at].interval
            return dict(zip(_MEASURED, (*values, confirmed), strict=True))

        return {at: self._theme(at, measured(at)) for at in self._shown}


def ratings_covered(stars: np.ndarray, has_complaint: np.ndarray) -> tuple[float, float]:
    """Returns the shares of the ratings below and above the scale's middle that have one."""
    middle = (stars.min() + stars.max()) / 2
    return float(has_complaint[stars < middle].mean()), float(has_complaint[stars > middle].mean())
