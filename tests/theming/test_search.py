"""Without a model, on made-up reviews whose complaints have known costs."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from tests.theming.reviews import COSTS, kettle_reviews
from textnets.corpus.learned import LearnedTexts
from textnets.io.rows import Row
from textnets.models.themes.clauses import clauses_of
from textnets.theming.effects import beyond_chance
from textnets.theming.findings import Findings
from textnets.theming.fitting import Models
from textnets.theming.names import restates_rating
from textnets.theming.sample import Parts
from textnets.theming.search import find_themes
from textnets.theming.shares import with_periods


def findings_of(reviews):
    rows = [Row(x["text"], x.get("label"), x["rating"]) for x in reviews]
    parts = Parts.of(rows[::2], rows[1::2], "rating", LearnedTexts())
    finder, read = find_themes(parts.sample, ~parts.is_test, Models(), 0, set())
    return Findings.of(parts.sample, finder, read, np.ones(len(rows), bool), parts.is_test)


@pytest.fixture(scope="module")
def found():
    return findings_of(kettle_reviews(900))


def complaints(findings):
    return {at: x for at, x in findings.themes.items() if x.confirmed and x.effect < 0}


def test_each_complaint_is_one_theme_at_its_true_cost(found):
    assert len(complaints(found)) == 2
    for word in ("leak", "refund"):
        ((at, theme),) = (x for x in complaints(found).items() if word in x[1].name)
        assert theme.effect == pytest.approx(-COSTS[word], abs=0.3)
        has_word = [word in row.text for row in found.measurer.sample.rows]
        assert found.measurer.has[:, at].tolist() == has_word
        assert all(word in review.sentence for review in theme.reviews)
        assert theme.gain_interval[0] < theme.share * COSTS[word] < theme.gain_interval[1]


def test_a_denial_is_no_complaint(found):
    said = found.finder.find(["The lid leaks badly.", "The lid never leaks."], None)
    assert [bool(own.keys() & complaints(found).keys()) for own in said] == [True, False]


def test_a_category_with_low_ratings_is_no_complaint():
    reviews = kettle_reviews(600)
    for review in reviews[::3]:
        review |= {"label": "drums", "rating": review["rating"] - 0.7}
        review["text"] += " It is a drum skin."
    names = [theme.name for theme in complaints(findings_of(reviews)).values()]
    assert names and not any("drum" in name for name in names)


def test_shuffled_ratings_have_no_themes():
    reviews, confirming = kettle_reviews(300), 0
    for seed in range(20):
        stars = np.random.default_rng(seed).permutation([x["rating"] for x in reviews]).tolist()
        shuffled = [x | {"rating": own} for x, own in zip(reviews, stars, strict=True)]
        confirming += any(theme.confirmed for theme in findings_of(shuffled).themes.values())
    assert confirming <= 2


def test_only_a_real_rise_is_rising(found):
    random, theme = np.random.default_rng(0), next(iter(found.themes.values()))
    days = random.integers(0, 365, 3000)
    chances = [0.1 + 0 * days, 0.03 + days / 3000, 0.15 - days / 3000, 0.05 + 0.2 * (days > 334)]
    has = random.random((3000, 4)) < np.column_stack(chances)
    dates = [datetime(2023, 1, 1) + timedelta(int(day)) for day in days]
    themes = with_periods([replace(theme)] * 4, has, dates, np.arange(3000))
    assert [own.rising for own in themes] == [False, True, False, True]
    assert [own.name for own in themes[0].periods] == [f"2023-{n:02}" for n in range(1, 13)]


def test_clauses():
    assert clauses_of(
        "Great food but slow service.<br />Cheap, too!The waiter was rude, and we left early"
    ) == [
        *("Great food", "slow service.", "Cheap, too!", "The waiter was rude", "and we left early")
    ]
    assert clauses_of("电池不耐用\uff0c但是屏幕很好。") == ["电池不耐用", "屏幕很好。"]


def test_many_tests_need_stronger_evidence():
    assert beyond_chance([2.1, 5, 0.1]) == [False, True, False]
    assert beyond_chance([2.1, 5]) == [True, True]


def test_what_restates_a_rating():
    assert restates_rating(["I would not recommend this amp", "Very disappointed."], -1)
    assert restates_rating(["Works great"], 1) and not restates_rating(["It doesn't work"], -1)
    assert not restates_rating(["I sent it back", "The price is bad"], -1)


@pytest.mark.parametrize(
    ("text", "is_complaint"),
    [
        ("The lid leaks badly if you tilt it.", True),
        ("The lid will leak and leaks badly if you touch it.", True),
        ("The lid leaks badly in case number two.", True),
        ("I will write again if the lid leaks badly.", False),
        ("Keep a towel in case the lid leaks badly.", False),
    ],
)
def test_a_supposition_within_a_clause_is_no_complaint(found, text, is_complaint):
    assert (
        bool(found.finder.find([text], None)[0].keys() & complaints(found).keys()) == is_complaint
    )
