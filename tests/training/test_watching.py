import numpy as np
import pytest

import textnets
from tests.support import SMALL_CLASSIFIER, SMALL_LM, as_options, result_of, same_weights
from textnets.probing.watching import quick_scores
from textnets.registry.store import Store

SHORT = SMALL_LM | {"train.max_steps": 20, "train.checkpoint_every": 10}


def test_quick_scores_find_a_planted_unit_and_nothing_in_noise():
    random = np.random.default_rng(0)
    y, x = random.integers(2, size=(600, 1)), random.normal(size=(600, 200))
    assert np.abs(quick_scores(x, y, np.arange(600))).max() < 0.12
    x[:, 7] -= 6 * y[:, 0]
    assert min(quick_scores(x, y, np.arange(600))) > 0.8


def test_watching_logs_and_draws_and_changes_no_weight(corpus):
    options = ["--watch", "sentiment", "--watch", "regex:[aeiou]", *as_options(SHORT)]
    watched = result_of("train", "char-lstm", "--data", corpus, "--name", "watched", *options)
    plain = textnets.train("char-lstm", corpus, "watched", settings=SHORT)
    assert same_weights(textnets.load(watched["model"]), textnets.load(plain["model"]))
    client, run = Store.open().client, watched["run_id"]
    for key in ("sentiment/best_unit_mcc", "sentiment/all_units_mcc", "regex/best_unit_mcc"):
        assert [point.step for point in client.get_metric_history(run, key)] == [10, 20]
    assert watched["metrics"]["regex/all_units_mcc"] > 0.8
    assert [file.path for file in client.list_artifacts(run, "watch")] == ["watch/watch.png"]


def test_a_watched_figure_picks_a_classifiers_checkpoint(corpus, reviews):
    metric = "label/all_units_mcc"
    settings = SMALL_CLASSIFIER | {"train.metric": metric, "train.epochs": 2}
    result = textnets.train("token-densenet", corpus, "seen", settings=settings, watch_data=reviews)
    history = Store.open().client.get_metric_history(result["run_id"], metric)
    assert next(iter(result["metrics"].items())) == (metric, max(x.value for x in history))


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        ("svm", {"watch": "label"}, "no units to watch"),
        ("char-lstm", {"watch": "sentimnt"}, "Did you mean sentiment"),
        ("char-lstm", {"watch": "pos"}, "--watch-data"),
        ("char-lstm", {"watch_data": "a.csv"}, "needs a concept"),
        (
            "char-lstm",
            {"watch": "label", "settings": {"train.metric": "sentiment/best_unit_mcc"}},
            "Add --watch sentiment",
        ),
    ],
)
def test_what_cannot_be_watched_is_refused(corpus, recipe, options, message):
    with pytest.raises(textnets.UserError, match=message):
        textnets.train(recipe, corpus, "unwatched", **options)
