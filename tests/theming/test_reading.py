"""The parts that decide which clauses can have a theme, each alone."""

import numpy as np
import pytest
import scipy.sparse

from textnets.models.themes.judging import LEAST_ODDS
from textnets.models.themes.network import Definition, Rule, members_of
from textnets.models.themes.products import Products
from textnets.models.themes.reader import Read
from textnets.theming.calibration import MOST_ODDS, Judged, _clear_odds
from textnets.theming.product_words import products_among
from textnets.theming.teaching import examples


def test_every_line_of_examples_has_one_clause_of_each_kind():
    clauses, kinds = examples()
    assert kinds.tolist() == [0, 1, 2] * (len(kinds) // 3) and all(clauses)


def test_a_product_is_what_writers_point_at_or_own_without_complaining():
    tones = {
        "I love this kettle": 1,
        "the kettle is red": 0,
        "it fits my stove": 0,
        "this smell is foul": -2,
        "the smell stays": -2,
        "they kept my refund": -2,
        "good at this price": 1,
        "the price is fair": 1,
    }
    assert products_among([*tones] * 9, np.tile([*tones.values()], 9)).nouns == ["kettle", "stove"]


@pytest.mark.parametrize(
    ("clause", "hidden"),
    [
        ("These kettles are loud", "it is loud"),
        ("They're loud on my kettle", "it is loud on it"),
        ("The kettle's lid leaks", "The kettle's lid leaks"),
        ("The kettledrum is loud", "The kettledrum is loud"),
    ],
)
def test_only_the_product_is_hidden(clause, hidden):
    assert Products(["kettle"]).hidden_in(clause) == hidden
    assert Products().hidden_in(clause) == clause


@pytest.mark.parametrize(
    ("real_from", "expected"), [(-3, LEAST_ODDS), (0.5, 0.5), (3.5, MOST_ODDS)]
)
def test_complaints_are_clear_from_where_they_cost_stars(real_from, expected):
    random = np.random.default_rng(0)
    odds = random.uniform(-6, 5, 3000)
    ratings = random.normal(0, 0.3, len(odds)) - (odds > real_from)
    judged = Judged([], np.zeros(0), scipy.sparse.eye(len(odds)), np.ones(len(odds)))
    assert _clear_odds(odds, judged, ratings - ratings.mean()) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize(("is_users", "expected"), [(False, [0, 1]), (True, [0, 4, 1])])
def test_which_clauses_fit_a_rule(is_users, expected):
    similarities, words, tones, is_marked = zip(
        (0.9, {"drips"}, -1, True),
        (0.5, {"leaks"}, -1, True),
        (0.5, {"rusts"}, -1, True),
        (0.3, {"leaks"}, -1, True),
        (0.8, {"leaks"}, -1, False),
        (0.8, {"leaks"}, 1, False),
        strict=True,
    )
    columns = np.c_[list(similarities)], np.c_[list(tones)], np.zeros(6, bool), np.array(is_marked)
    read = Read(np.arange(6), np.array(words), *columns)
    rule = Rule(np.ones((1, 1)), 0.5, 0.4, is_users, ["leaks"], 0.7)
    assert members_of([Definition([1], "", 0, -1, [rule])], read)[0].clauses.tolist() == expected
