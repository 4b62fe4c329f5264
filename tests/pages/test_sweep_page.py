import shlex

import pytest

from tests.support import fits_both_widths, result_of
from textnets.config.spaces import load_space
from textnets.io.outputs import Outputs
from textnets.io.storage import Location
from textnets.registry.finishing import _history_by_share
from textnets.runs.record import RunResult, Status, TrialResult
from textnets.runs.sweep_report import write_sweep_report
from textnets.training.loop import Report

SPACE = """
recipe: char-lstm
model.num_units: 8
train.lr: {loguniform: [1.0e-3, 1.0e-1]}
train.seq_length: {choice: [16, 32]}
"""


def test_a_starved_trial_has_scores_only_where_it_was_measured():
    def at(step, share):
        return Report(step, {"budget_share": share}, validated=True)

    assert list(_history_by_share([at(19, 1)], 400)) == ["100%"]
    assert list(_history_by_share([at(9, 0.26), at(30, 0.8)], 400)) == ["25%"]


@pytest.mark.parametrize(("count", "said"), [(3, "cannot tell"), (10, "train.lr mattered: higher")])
def test_it_says_what_mattered_and_how_to_train_the_winner(count, said, corpus, page, tmp_path):
    trials = []
    for number in range(count):
        settings = {"train.lr": 0.05 / (number + 1), "train.seq_length": (16, 32)[number % 2]}
        shares = ("25%", "100%")[: 1 if number else 2]
        scores = dict.fromkeys(shares, 2 + number / 10), dict.fromkeys(shares, 5.0)
        trials.append(TrialResult(number, Status.STOPPED, 2, 9, settings, "id", None, *scores))
    (space := tmp_path / "space.yaml").write_text(SPACE)
    result = RunResult("models:/swept/1", True, None, "id", "", "", corpus, trials=trials)
    outputs = Outputs(Location.of(tmp_path / "my sweep"), True)
    page.goto(f"file://{write_sweep_report(load_space(space), result, outputs).report}")
    assert said in page.inner_text("#mattered") and "seq_length mattered" not in page.inner_text(
        "body"
    )
    assert page.locator("#trials tbody tr").nth(1).locator("td").all_inner_texts()[2:5] == [
        "2.1",
        "\u2013",
        "\u2013",
    ]
    assert fits_both_widths(page)
    command = shlex.split(page.inner_text("#command"))
    assert result_of(*command[1:], "--set=train.max_steps=2")["model"].startswith("models:/swept/")
