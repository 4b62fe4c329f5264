"""On made-up units, one for each kind of sentence, so that the true effects are known."""

import numpy as np
import pytest
import scipy.sparse

from textnets.io.rows import Row
from textnets.theming.effects import holm
from textnets.theming.names import restates_rating
from textnets.theming.search import ThemeSearch
from textnets.theming.sentences import Sentences

KINDS = [
    "The lid cracked.",
    "Nice drum skin.",
    "Five stars, love it!",
    "The lid split.",
    "It came on Monday.",
]
CRACKED, DRUM, PRAISE, SPLIT, FILLER = range(5)
TEXTS = 3000


def search_of(seed, shuffled=False):
    random = np.random.default_rng(seed)
    is_drum, is_broken = random.random(TEXTS) < 0.3, random.random(TEXTS) < 0.06
    fillers = random.integers(3, 9, TEXTS)
    # Drums and long reviews have lower ratings, which no sentence of theirs causes.
    stars = 4.5 - is_broken - 0.6 * is_drum - 0.2 * np.log(fillers) + random.normal(0, 0.7, TEXTS)
    kinds = [
        [FILLER] * count
        + [random.choice([CRACKED, SPLIT])] * int(broken)
        + [DRUM] * int(drum and random.random() < 0.4)
        + [PRAISE] * int(rating > 5 and random.random() < 0.5)
        for count, broken, drum, rating in zip(fillers, is_broken, is_drum, stars, strict=True)
    ]
    kinds = [own[-count:] for own, count in zip(kinds, fillers, strict=True)]
    stars = random.permutation(stars) if shuffled else stars
    # With five sentences of five lengths, a text's length would give away which ones it has.
    texts = [" ".join(KINDS[k].ljust(20) for k in own) for own in kinds]
    rows = [
        Row(text, "drums" if drum else "strings", rating, None)
        for text, drum, rating in zip(texts, is_drum, stars.tolist(), strict=True)
    ]
    flat, directions = np.concatenate(kinds), np.eye(5)
    directions[SPLIT] = 0.8 * directions[CRACKED] + 0.6 * directions[SPLIT]
    units = scipy.sparse.csc_matrix(np.eye(5)[flat])
    sentences = Sentences([KINDS[k] for k in flat], np.array(list(map(len, kinds))), units)
    return ThemeSearch(rows, np.arange(TEXTS) % 5 < 2, sentences, directions, np.arange(TEXTS))


def test_a_complaint_is_found_once_and_a_category_is_no_complaint():
    complaint, *others = (theme for theme, _ in search_of(0).themes("rating"))
    assert sorted(complaint.units) == [CRACKED, SPLIT] and "lid" in complaint.name
    assert complaint.confirmed and complaint.interval[0] < -1 < complaint.interval[1] < -0.6
    assert complaint.share == pytest.approx(0.06, abs=0.015) and "lid" in complaint.examples[0]
    assert [(t.unit, t.restates_rating) for t in others if t.confirmed] == [(PRAISE, True)]
    assert others[-1].unit == PRAISE


def test_a_complaint_is_told_from_its_denial_though_one_unit_fires_on_both():
    random = np.random.default_rng(0)
    wordings = ["The strap broke at once.", "The strap has held so far."]
    wordings += [f"It came on day {n}." for n in range(30)]
    kinds = random.choice(len(wordings), (TEXTS, 3), p=[0.015, 0.03, *[0.955 / 30] * 30])
    has_broken, has_held = (kinds == 0).any(1), (kinds == 1).any(1)
    stars = 4 - has_broken + 0.5 * has_held + random.normal(0, 0.7, TEXTS)  # They cancel out.
    rows = [Row("x" * 60, None, rating, None) for rating in stars.tolist()]
    units = scipy.sparse.csc_matrix(np.eye(2)[(kinds.ravel() > 1).astype(int)])
    sentences = Sentences([wordings[k] for k in kinds.ravel()], np.full(TEXTS, 3), units)
    search = ThemeSearch(rows, np.arange(TEXTS) % 5 < 2, sentences, np.eye(2), np.arange(TEXTS))
    (complaint, has_theme), *_ = search.themes("rating")
    assert complaint.confirmed and "broke" in complaint.name
    assert (has_theme == has_broken).all() and complaint.effect == pytest.approx(-1, abs=0.25)


def test_shuffled_ratings_have_no_themes():
    found = [any(t.confirmed for t, _ in search_of(n, True).themes("rating")) for n in range(20)]
    assert sum(found) <= 3


def test_a_class_has_its_own_themes():
    drums = [t for t, _ in search_of(0).themes("label") if t.confirmed and t.label == "drums"]
    assert drums[0].unit == DRUM and drums[0].effect == pytest.approx(0.8, abs=0.08)


def test_holm_steps_down():
    assert holm([2.1, 5, 0.1]) == [False, True, False] and holm([2.1, 5]) == [True, True]


def test_what_restates_a_rating():
    assert restates_rating(["highly recommend", "great product", "guitar"])
    assert not restates_rating(["great price", "money"]) and not restates_rating(
        ["returned", "bad"]
    )
