"""What themes are to go with, their effects on the test part, and their quotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from textnets.io.rows import Row
from textnets.theming.choosing import LEAST_TEXTS, Candidate, Chooser
from textnets.theming.effects import Effect, Regression, holm
from textnets.theming.names import restates_rating
from textnets.theming.results import Review, Theme
from textnets.theming.sentences import Sentences, sentence_tones

MOST_CLASSES = 50
EXAMPLES, REVIEWS, QUOTED_CHARS = 3, 8, range(20, 200)


@dataclass(frozen=True)
class Outcome:
    """What themes are to go with: the rating, or membership of one class."""

    label: str | None
    y: np.ndarray
    training: Regression
    test: Regression
    tones: np.ndarray | None  # of each sentence, for a rating


@dataclass(frozen=True)
class ThemeSearch:
    rows: Sequence[Row]
    is_test: np.ndarray
    sentences: Sentences
    directions: np.ndarray  # of the dictionary's units
    families: np.ndarray  # of the texts

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.sentences, self.is_test, self.directions)

    def _chosen(self, outcome: Outcome) -> list[Candidate]:
        if outcome.tones is None:
            return self._chooser.for_class(outcome.training, outcome.y[~self.is_test].mean())
        return self._chooser.for_rating(outcome.training, outcome.tones)

    def _classes(self) -> dict[str, np.ndarray]:
        counts = Counter(label for row in self.rows for label in row.labels or ())
        labels = [label for label, _ in counts.most_common(MOST_CLASSES)]
        return {x: np.array([x in (row.labels or ()) for row in self.rows], float) for x in labels}

    def outcomes(self, by: str) -> Iterator[Outcome]:
        """A long text has more of every theme, and a kind of product has its own usual rating."""
        length = np.log1p(
            np.column_stack([[len(row.text) for row in self.rows], self.sentences.counts])
        )
        controls, classes = (
            np.hstack([np.ones((len(length), 1)), length, length**2]),
            self._classes(),
        )
        targets: dict[str | None, np.ndarray] = dict(classes.items())
        if by == "rating":
            targets = {None: (stars := np.array([row.rating for row in self.rows], float))}
            with_labels = np.column_stack([controls, *classes.values()])
            # A label that is itself the rating, or its sign, would leave nothing to explain.
            if Regression(stars, with_labels, self.families).y.var() > 0.5 * stars.var():
                controls = with_labels
        for label, y in targets.items():
            training, test = (
                Regression(y[x], controls[x], self.families[x])
                for x in (~self.is_test, self.is_test)
            )
            tones = None
            if label is None:
                tones = sentence_tones(
                    self.sentences, np.flatnonzero(~self.is_test), training.y, training.families
                )
            yield Outcome(label, y, training, test, tones)

    def _reviews(self, candidate: Candidate, outcome: Outcome, name: list[str]) -> list[Review]:
        """From texts on the effect's side, since a unit also fires where its theme is denied."""
        sentences, side = self.sentences, np.sign(candidate.z) * (outcome.y - outcome.y.mean())

        strongest, plain_spoken, spread = candidate.sentences[:2000], set[int](), outcome.y.std()
        if outcome.tones is not None:
            by_tone = np.argsort(-np.sign(candidate.z) * outcome.tones[strongest], kind="stable")
            plain_spoken = set(strongest[by_tone[: len(by_tone) // 4]].tolist())

        def is_unfit(at: int) -> tuple[bool, ...]:
            text = sentences.texts[at].lower()
            return (
                side[sentences.owners[at]] <= 0,
                not any(part in text for part in name),
                len(text) not in QUOTED_CHARS,
                side[sentences.owners[at]] < spread,
                at not in plain_spoken,
            )

        found: dict[str, Review] = {}
        for at in sorted(strongest.tolist(), key=is_unfit):
            row, sentence = self.rows[sentences.owners[at]], sentences.texts[at]
            if len(found) < REVIEWS and all(own.text != row.text for own in found.values()):
                found.setdefault(
                    sentence.lower(), Review(sentence, row.text, row.rating, row.label)
                )
        return list(found.values())

    def _theme(
        self, candidate: Candidate, outcome: Outcome, alone: Effect, beside: Effect
    ) -> Theme:
        reviews = self._reviews(candidate, outcome, parts := self._chooser.name(candidate))
        has_theme = self.sentences.texts_with(candidate.sentences)
        return Theme(
            unit=candidate.units[0],
            units=candidate.units,
            name=", ".join(parts) or f"unit {candidate.units[0]}",
            label=outcome.label,
            share=float(has_theme.mean()),
            effect=alone.value,
            interval=alone.interval,
            effect_beside_others=beside.value,
            interval_beside_others=beside.interval,
            confirmed=bool(
                alone.value * candidate.z > 0
                and len(set(self.families[has_theme & self.is_test])) >= LEAST_TEXTS
            ),
            restates_rating=outcome.label is None and restates_rating(parts),
            examples=[review.sentence for review in reviews[:EXAMPLES]],
            reviews=reviews,
        )

    def themes(self, by: str) -> list[tuple[Theme, np.ndarray]]:
        """Each with the texts that have it. Confirmed ones come first, and what lowers a rating."""
        found, z_scores = [], []
        for outcome in self.outcomes(by):
            if not (chosen := self._chosen(outcome)):
                continue
            has = self._chooser.texts_with(chosen)
            beside_others = outcome.test.together(has[self.is_test])
            for own, column, beside in zip(chosen, has.T, beside_others, strict=True):
                alone = outcome.test.alone(column[self.is_test])
                found.append((self._theme(own, outcome, alone, beside), column))
                z_scores.append(alone.z)
        judged = [
            (replace(theme, confirmed=theme.confirmed and passed), column)
            for (theme, column), passed in zip(found, holm(z_scores), strict=True)
        ]

        def place(pair: tuple[Theme, np.ndarray]) -> tuple[bool, bool, str, float]:
            own = pair[0]
            effect = own.effect if own.label is None else -own.effect
            return own.restates_rating, not own.confirmed, own.label or "", effect

        return sorted(judged, key=place)
