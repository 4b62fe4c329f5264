"""Choosing themes on the training part, and confirming them on the test part."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.linear_model import lars_path

from textnets.corpus.manifest import CorpusRow
from textnets.theming.effects import Effect, Regression, holm
from textnets.theming.names import Namer, restates_rating
from textnets.theming.results import Review, Theme
from textnets.theming.sentences import Sentences

THEMES, RESTATING_THEMES, THEMES_FOR_A_CLASS, MOST_CLASSES = 30, 6, 5, 50
CANDIDATES_FOR_A_THEME = 4
LEAST_TEXTS = 10  # with a theme, in each part
CUTS = (0.25, 0.4, 0.55, 0.7)  # of a unit's strong value, since it also fires weakly elsewhere
MOST_SHARE = 0.15  # of the texts. A commoner theme is a manner of speaking, and has no true name.
COPY_COSINE, COPY_OVERLAP, COPY_EFFECT = 0.55, 0.6, 0.6
EXAMPLES, REVIEWS, QUOTED_CHARS = 3, 8, range(20, 200)


@dataclass(frozen=True)
class Candidate:
    units: list[int]
    sentences: np.ndarray  # that have it, the strongest first
    # These two are from the training part.
    effect: float
    z: float


@dataclass(frozen=True)
class Outcome:
    """What themes are to go with: the rating, or membership of one class."""

    label: str | None
    y: np.ndarray  # NaN where it is not known
    training: Regression
    test: Regression


@dataclass(frozen=True)
class ThemeSearch:
    rows: Sequence[CorpusRow]
    is_test: np.ndarray
    sentences: Sentences
    directions: np.ndarray  # of the dictionary's units

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self._training_sentences(np.arange(len(self.sentences.texts))))

    def _training_sentences(self, numbers: np.ndarray) -> list[str]:
        numbers = numbers[~self.is_test[self.sentences.owners[numbers]]]
        return [self.sentences.texts[at] for at in numbers]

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
            if Regression(stars, with_labels).y.var() > 0.5 * stars.var():
                controls = with_labels
        for label, y in targets.items():
            parts = (Regression(y[part], controls[part]) for part in (~self.is_test, self.is_test))
            yield Outcome(label, y, *parts)

    def _candidates(self, outcome: Outcome) -> list[Candidate]:
        """Each unit at the threshold where it goes best with the outcome, the best first."""
        found, y, place = [], outcome.training.y, np.cumsum(~self.is_test) - 1
        most_texts = max(MOST_SHARE, outcome.y.mean() if outcome.label is not None else 0) * len(y)
        for unit in range(len(self.directions)):
            sentences, values = self.sentences.firings(unit)
            order = np.argsort(-values, kind="stable")
            sentences, values, options = sentences[order], values[order], []
            for cut in CUTS if len(values) else ():
                kept = sentences[values >= cut * values[len(values) // 20]]
                texts = np.unique(self.sentences.owners[kept])
                if LEAST_TEXTS <= len(texts := texts[~self.is_test[texts]]) <= most_texts:
                    total, weight = y[place[texts]].sum(), len(texts) * (1 - len(texts) / len(y))
                    z = total / (y.std() * weight**0.5 or 1)
                    options.append(Candidate([unit], kept, total / weight, z))
            found += [max(options, key=lambda own: abs(own.z))] if options else []
        found = [own for own in found if (abs(own.z) if outcome.label is None else own.z) > 0]
        return sorted(found, key=lambda own: -abs(own.z))

    def _meaning(self, candidate: Candidate) -> np.ndarray:
        """The direction of its sentences' mean, as the dictionary rebuilds them."""
        mean = self.sentences.by_row[candidate.sentences].mean(0).A1 @ self.directions
        return mean / np.linalg.norm(mean)

    def _merged(self, candidates: Sequence[Candidate], most: int) -> list[Candidate]:
        """A broad unit with a weak effect is no copy of a sharp one that it contains."""
        kept: list[Candidate] = []
        meanings = {own.units[0]: self._meaning(own) for own in candidates[:most]}

        def are_copies(first: Candidate, second: Candidate) -> bool:
            cosine = meanings[first.units[0]] @ meanings[second.units[0]]
            shared = np.isin(second.sentences, first.sentences).mean()
            is_alike = COPY_EFFECT < first.effect / second.effect < 1 / COPY_EFFECT
            return is_alike and (cosine > COPY_COSINE or shared > COPY_OVERLAP)

        for own in candidates[:most]:
            at = next((at for at, other in enumerate(kept) if are_copies(other, own)), None)
            if at is None:
                kept.append(own)
            else:
                new = own.sentences[~np.isin(own.sentences, kept[at].sentences)]
                sentences = np.concatenate([kept[at].sentences, new])
                kept[at] = replace(kept[at], units=kept[at].units + own.units, sentences=sentences)
        return kept

    def _has(self, candidates: Sequence[Candidate]) -> np.ndarray:
        return np.stack([self.sentences.texts_with(own.sentences) for own in candidates], 1)

    def _by_lasso(
        self, candidates: list[Candidate], outcome: Outcome, count: int
    ) -> list[Candidate]:
        """The first to enter, which leaves out those that add nothing to the others."""
        if len(candidates) <= count:
            return candidates
        x = outcome.training.residual(self._has(candidates)[~self.is_test])
        with warnings.catch_warnings(action="ignore"):  # It warns of columns that are alike.
            active = lars_path(x / (x.std(0) + 1e-12), outcome.training.y, max_iter=count)[1]
        return [candidates[at] for at in active]

    def _name(self, candidate: Candidate) -> list[str]:
        return self._namer.parts(self._training_sentences(candidate.sentences))

    def _chosen(self, outcome: Outcome) -> list[Candidate]:
        count = THEMES if outcome.label is None else THEMES_FOR_A_CLASS
        merged = self._merged(self._candidates(outcome), CANDIDATES_FOR_A_THEME * count)
        if outcome.label is not None:
            return self._by_lasso(merged, outcome, count)
        restating = [restates_rating(self._name(own)) for own in merged]
        useful, others = (
            [c for c, x in zip(merged, restating, strict=True) if x == wanted]
            for wanted in (False, True)
        )
        return self._by_lasso(useful, outcome, count) + others[:RESTATING_THEMES]

    def _reviews(self, candidate: Candidate, outcome: Outcome, name: list[str]) -> list[Review]:
        """From texts on the effect's side, since a unit also fires where its theme is denied."""
        sentences, side = self.sentences, np.sign(candidate.z) * (outcome.y - outcome.y.mean())

        def is_unfit(at: int) -> tuple[bool, bool, bool]:
            text = sentences.texts[at].lower()
            lacks_name = not any(part in text for part in name)
            return side[sentences.owners[at]] <= 0, lacks_name, len(text) not in QUOTED_CHARS

        found: dict[str, Review] = {}
        for at in sorted(candidate.sentences[:2000].tolist(), key=is_unfit):
            row, sentence = self.rows[sentences.owners[at]], sentences.texts[at]
            if len(found) < REVIEWS and all(own.text != row.text for own in found.values()):
                found.setdefault(
                    sentence.lower(), Review(sentence, row.text, row.rating, row.label)
                )
        return list(found.values())

    def _theme(
        self, candidate: Candidate, outcome: Outcome, alone: Effect, beside: Effect
    ) -> Theme:
        reviews = self._reviews(candidate, outcome, parts := self._name(candidate))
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
                alone.value * candidate.z > 0 and has_theme[self.is_test].sum() >= LEAST_TEXTS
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
            has = self._has(chosen)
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
