import math

import pytest

import textnets
from tests.support import result_of
from textnets.bench import quality
from textnets.bench.quality import Outcome, best_rate, seconds_to_reach


def power_law(budget):
    return Outcome(budget, budget / 1e4, 1.4 + 150 * budget**-0.38)


@pytest.mark.parametrize("budget", [1e5, 3e6, 4e7])
def test_the_time_is_read_off_a_learning_curve(budget):
    found = seconds_to_reach(power_law(budget).bits, power_law, 1e9)
    assert found == pytest.approx(budget / 1e4, rel=0.1)


def test_a_target_out_of_reach_is_refused():
    with pytest.raises(textnets.UserError, match="Raise --bits"):
        seconds_to_reach(1.3, power_law, 1e8)


@pytest.mark.parametrize("best", [1e-3, 8e-3, 3.2e-2])
def test_stock_gets_its_best_rate(best):
    assert best_rate(lambda rate: abs(math.log(rate / best))) == pytest.approx(best)


def test_the_command_trains_both_on_real_text(corpus, monkeypatch):
    monkeypatch.setattr(quality, "FIRST_BYTES", 20_000)
    result = result_of("bench", "lstm", "--data", corpus, "--bits=4", "--set=model.num_units=16")
    assert result["share_of_stock"] == result["seconds"] / result["stock_seconds"] > 0
