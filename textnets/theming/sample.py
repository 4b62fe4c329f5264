"""The texts in which themes are sought, and what the themes are to go with."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from textnets.corpus.copies import as_learned, families_of, find_learned, signatures_of
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.text_keys import text_key
from textnets.errors import UserError
from textnets.io.progress import progress_bar
from textnets.io.rows import Row
from textnets.models.themes.clauses import clauses_of
from textnets.models.themes.reader import Clauses
from textnets.theming.effects import Regression

LEAST_DOCUMENTS = 50  # in each part
MOST_CLASSES, TEXTS_BETWEEN_UPDATES = 50, 500


@dataclass(frozen=True)
class Sample:
    rows: Sequence[Row]  # with distinct texts
    families: np.ndarray
    by: str

    @cached_property
    def clauses(self) -> Clauses:
        each = []
        with progress_bar("Splitting texts into clauses", len(self.rows)) as update:
            for done, row in enumerate(self.rows, 1):
                each.append(clauses_of(row.text))
                if done % TEXTS_BETWEEN_UPDATES == 0:
                    update(done, f"{done:,} texts")
        return Clauses.join([row.text for row in self.rows], each)

    @cached_property
    def classes(self) -> list[str]:
        counts = Counter(label for row in self.rows for label in row.labels or ())
        return [label for label, _ in counts.most_common(MOST_CLASSES)]

    def outcome(self, label: str | None) -> np.ndarray:
        """Returns each text's rating if `label` is None, and else whether it has that label."""
        if label is None:
            return np.array([row.rating for row in self.rows], float)
        return np.array([label in (row.labels or ()) for row in self.rows], float)

    @cached_property
    def _controls(self) -> np.ndarray:
        """A kind of product has its own usual rating. Length is not allowed for, since a complaint
        lengthens its review, and allowing for that would hide half of its effect."""
        constant = np.ones((len(self.rows), 1))
        if self.by != "rating":
            return constant
        with_labels = np.column_stack([constant, *map(self.outcome, self.classes)])
        stars = self.outcome(None)
        # A label that is itself the rating, or its sign, would leave nothing to explain.
        leaves_enough = Regression(stars, with_labels, self.families).y.var() > 0.5 * stars.var()
        return with_labels if leaves_enough else constant

    def regression(self, label: str | None, part: np.ndarray) -> Regression:
        return Regression(self.outcome(label)[part], self._controls[part], self.families[part])


def distinct_rows(rows: Iterable[Row], by: str | None, limit: float) -> list[Row]:
    """A text counts once, or its copies would pass for evidence."""
    found: dict[int, Row] = {}
    for row in rows:
        if len(found) >= limit:
            break
        if by is None or (row.rating if by == "rating" else row.labels) is not None:
            found.setdefault(text_key(row.text), row)
    return list(found.values())


def varies(rows: Sequence[Row], by: str) -> bool:
    return len({row.rating if by == "rating" else tuple(row.labels or ()) for row in rows}) > 1


def sampled_parts(corpus: Corpus, by: str, limit: int) -> tuple[list[Row], list[Row]]:
    """To choose themes on, and to confirm them on. Refuses a corpus that cannot have themes."""
    held_out = "test" if corpus.rows("test") else "validation"
    test = distinct_rows(corpus.records(held_out), by, limit / 2)
    others = (row for split in SPLITS if split != held_out for row in corpus.records(split))
    training = distinct_rows(others, by, limit - len(test))
    if not varies(training, by):
        other = "label" if by == "rating" else "rating"
        can_swap = varies(distinct_rows(corpus.records("train"), other, limit), other)
        raise UserError(
            f"Themes by {by} need texts with different {by}s, and {corpus.location} has none. "
            f"Name their column with --{by}-column{f', or pass --by {other}' * can_swap}."
        )
    if min(len(training), len(test)) < LEAST_DOCUMENTS:
        raise UserError(
            f"Themes need {LEAST_DOCUMENTS} texts to be chosen on and as many held-out ones, and "
            f"there are {len(training)} and {len(test)}. Add texts."
        )
    return training, test


class Parts(NamedTuple):
    """A sample, and a mask of its texts for each of the last three fields."""

    sample: Sample
    is_held_out: np.ndarray
    is_learned: np.ndarray  # by the given model, or in a family with such a text
    is_test: np.ndarray  # It is held out, and like no text that anything has learned from.

    @classmethod
    def of(cls, training: list[Row], test: list[Row], by: str, learned: LearnedTexts) -> "Parts":
        signatures = signatures_of(rows := training + test)
        families, is_held_out = families_of(signatures), np.arange(len(rows)) >= len(training)
        is_learned = np.isin(families, families[find_learned(signatures, learned)])
        is_seen = is_learned | ~is_held_out
        chosen_on = as_learned(signatures[: len(training)])
        is_seen[is_held_out] |= find_learned(signatures[len(training) :], chosen_on)
        is_test = ~np.isin(families, families[is_seen])
        return cls(Sample(rows, families, by), is_held_out, is_learned, is_test)
