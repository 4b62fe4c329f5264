"""From a sample to tested themes: found afresh, or registered before and tested again."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from textnets.models.themes.network import ThemeFinder, members_of
from textnets.models.themes.reader import Read
from textnets.theming.measuring import Measurer, measured_of, place_of
from textnets.theming.results import Theme
from textnets.theming.sample import Sample

MOST_COVERED = 0.5  # of a new complaint's clauses, by the registered themes


@dataclass(frozen=True)
class Findings:
    measurer: Measurer
    themes: dict[int, Theme]  # by their places in the finder

    @classmethod
    def of(
        cls,
        sample: Sample,
        finder: ThemeFinder,
        read: Read,
        is_measured: np.ndarray,
        is_test: np.ndarray,
    ) -> "Findings":
        """Without any text to test on, the themes keep the effects that they have."""
        measurer = Measurer(sample, finder, members_of(finder.themes, read))
        if not is_test.any():
            return cls(measurer, measurer.as_registered())
        return cls(measurer, measurer.tested(is_measured, is_test))

    @property
    def finder(self) -> ThemeFinder:
        return self.measurer.finder

    def numbered(self, first: int = 1) -> "Findings":
        """Numbers the themes in the order of the report."""
        places = sorted(self.themes, key=lambda at: place_of(self.themes[at]))
        themes = {
            at: replace(self.themes[at], unit=number, units=[number])
            for number, at in enumerate(places, first)
        }
        return replace(self, themes=themes)

    def to_register(self) -> ThemeFinder:
        """Returns the finder with what was measured, and its themes in the same places."""
        themes = list(self.finder.themes)
        for at, theme in self.themes.items():
            is_applied = theme.confirmed or themes[at].is_users
            themes[at] = replace(
                themes[at], numbers=theme.units, is_applied=is_applied, measured=measured_of(theme)
            )
        return ThemeFinder(self.finder.reader, self.finder.labels, themes)

    def beyond(self, known: "Findings") -> "Findings":
        """Keeps the confirmed complaints, or themes of classes, that `known` does not cover."""
        covered = {*chain(*(own.clauses.tolist() for own in known.measurer.members))}

        def is_new(at: int, theme: Theme) -> bool:
            clauses = self.measurer.members[at].clauses.tolist()
            is_wanted = theme.label is not None or (theme.effect < 0 and not theme.restates_rating)
            is_covered = len(covered.intersection(clauses)) > MOST_COVERED * len(clauses)
            return theme.confirmed and is_wanted and not is_covered

        new = {at: replace(x, new=True) for at, x in self.themes.items() if is_new(at, x)}
        highest = max((number for x in known.finder.themes for number in x.numbers), default=0)
        return replace(self, themes=new).numbered(highest + 1)

    def has_complaint(self) -> np.ndarray:
        """Says for each text whether it has a confirmed one that does not restate the rating."""
        themes = self.themes.items()
        places = [at for at, x in themes if x.confirmed and x.effect < 0 and not x.restates_rating]
        return self.measurer.has[:, places].sum(1) > 0
