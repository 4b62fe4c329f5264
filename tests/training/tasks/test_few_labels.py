import random
from dataclasses import replace

import pytest

import textnets
from tests.support import SMALL_CLASSIFIER, features_of, run, same_weights, trained_here, untrained
from textnets.bundle import (
    from_files,
    to_files,
)
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.io.rows import Row
from textnets.training.tasks.cross_validation import assign_folds

SETTINGS = SMALL_CLASSIFIER | {"train.folds": 3, "train.epochs": 3}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    rows = list(synthetic_reviews(60))
    return textnets.prepare(rows, tmp_path_factory.mktemp("few"), test_fraction=0)["corpus"]


def test_every_row_is_trained_on_and_resuming_is_exact(few, corpus):
    (model, job, _), (resumed, _, _) = (
        trained_here("token-densenet", few, SETTINGS, pause) for pause in (None, 5)
    )
    assert Corpus.open(few).rows("validation") > 0
    assert sum(features_of(job).training_rows().sizes) == 60
    assert (model.info["step"], model.info["metrics"]["val_folds"]) == (job.plan.steps, 3)
    assert same_weights(model, resumed) and textnets.evaluate(model, corpus)["accuracy"] > 0.8


def test_labels_that_mean_nothing_get_neither_a_good_figure_nor_confidence(tmp_path):
    coin = random.Random(0)
    texts = [f"{coin.getrandbits(40):x} {coin.getrandbits(40):x}" for _ in range(80)]
    textnets.prepare({"text": texts * 2, "label": list("ab" * 80)}, tmp_path, test_fraction=0)
    model = trained_here("token-densenet", tmp_path, SETTINGS)[0]
    assert model.info["metrics"]["val_accuracy"] < 0.68
    assert model.probabilities([f"{coin.getrandbits(40):x}" for _ in range(50)]).max(1).mean() < 0.7


def test_folds_share_out_each_class_and_keep_copies_together():
    rows = [Row(f"text {at}", "ab"[at < 6]) for at in range(12)] * 2
    folds = assign_folds(rows, 3)
    assert list(folds[:12]) == list(folds[12:])
    assert sorted(folds[:6]) == sorted(folds[6:12]) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("token-densenet", SETTINGS),
        ("token-densenet", SETTINGS | {"model.solver_bytes": 0, "train.folds": 0}),
        ("svm", {"train.folds": 2}),
        ("clstm", {"train.max_steps": 2, "model.num_units": 4}),
        ("densenet", {"train.max_steps": 2, "model.layers": 1, "model.blocks": 1}),
    ],
)
def test_a_model_carries_its_encoder(kind, settings, few):
    settings, encoder = settings | {"features.encoder": "lm"}, replace(untrained(), name="lm")
    model, job, _ = trained_here(kind, few, settings, source=encoder)
    texts = ["The hose is great.", ""]
    reopened = from_files(to_files(model).__getitem__, "it")
    assert reopened.predict(texts) == model.predict(texts)
    assert same_weights(reopened.source, encoder)
    model.source.network.embedding.data.mul_(3)
    assert (reopened.probabilities(texts) != model.probabilities(texts)).any()
    assert trained_here(kind, few, settings, source=encoder)[1].inputs.cache == job.inputs.cache
    other = replace(untrained(units=8), name="lm")
    assert trained_here(kind, few, settings, source=other)[1].inputs.cache != job.inputs.cache


def test_a_registered_encoder_is_named_by_its_version(few, language_model):
    settings = {"features.encoder": "lm", "train.folds": 2}
    textnets.train("svm", few, "encoded", settings=settings)
    assert textnets.load("encoded").settings.features.encoder == language_model["model"]
    assert textnets.train("svm", few, "encoded", settings=settings, resume=True)[
        "resumed_from_step"
    ]
    outcome = run("train", "naive-bayes", "--data", few, "--name=x", "--set=features.encoder=lm")
    assert outcome.status == 2 and "uses no encoder" in outcome.err
