import pytest

import textnets
from tests.support import SMALL_LM, run
from textnets.commands.managing import list_models
from textnets.corpus.synthetic import synthetic_reviews

STILL = {"train.max_steps": 1, "train.lr": 1e-9}
TEXTS = [review["text"] for review in synthetic_reviews(20)]


def relabelled(folder, label_of):
    rows = [{"text": r["text"], "label": label_of(r)} for r in synthetic_reviews(1000)]
    return textnets.prepare(rows, folder, seed=3)["corpus"]


def test_a_language_model_goes_on_from_its_parent(language_model, tmp_path):
    data = relabelled(tmp_path, lambda review: "any")
    child = textnets.train("char-lstm", data, "child", settings=STILL, from_model="lm/1")
    before, after = (textnets.load(name).bits_per_byte(TEXTS) for name in ("lm/1", "child"))
    assert after == pytest.approx(before, rel=1e-4)
    assert list_models("child")["models"][0]["parent"] == "models:/lm/1"
    again = textnets.train(
        "char-lstm", data, "child", settings=STILL, from_model="lm/1", resume=True
    )
    assert again["model"] == child["model"]
    with pytest.raises(textnets.UserError, match=r"train\.parent was"):
        settings = STILL | {"model.num_units": SMALL_LM["model.num_units"]}
        textnets.train("char-lstm", data, "child", settings=settings, resume=True)


@pytest.mark.parametrize("same_labels", [True, False])
def test_a_classifier_keeps_its_features_and_its_head_if_it_can(classifier, tmp_path, same_labels):
    data = relabelled(tmp_path, lambda r: r["label"] if same_labels else str(r["rating"] > 3))
    result = textnets.train("token-densenet", data, "heir", settings=STILL, from_model="topics/1")
    parent, child = textnets.load("topics/1"), textnets.load(result["model"])
    assert child.labels == (parent.labels if same_labels else ["False", "True"])
    assert child.featurizer.vocabulary == parent.featurizer.vocabulary
    assert child.embed(TEXTS) == pytest.approx(parent.embed(TEXTS), abs=1e-4)
    assert result["metrics"]["val_accuracy"] > 0.8
    if same_labels:
        assert child.network.ngram_weight.sub(parent.network.ngram_weight).abs().max() < 0.2


def test_a_dictionary_keeps_its_source(dictionary, corpus):
    textnets.train("dictionary", corpus, "more-units", settings=STILL, from_model="units/1")
    before, after = (textnets.load(name).network.coder for name in ("units/1", "more-units"))
    assert after.decoder.sub(before.decoder).abs().max() < 1e-6


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("char-mlstm", {}, "Train the recipe char-lstm"),
        ("char-lstm", {"model.num_units": 64}, "model.num_units is 32 in models:/lm/1"),
    ],
)
def test_another_shape_is_refused(language_model, corpus, recipe, settings, message):
    with pytest.raises(textnets.UserError, match=message):
        textnets.train(recipe, corpus, "misfit", settings=settings, from_model="lm/1")


def test_resuming_nothing_mentions_the_registered_model(language_model, corpus, tmp_path):
    options = ["--resume", "--storage", tmp_path, "--set=train.lr=1000", "--set=model.num_units=8"]
    outcome = run("train", "char-lstm", "--data", corpus, "--name", "lm", *options)
    assert "pass --from lm" in outcome.err
    assert outcome.status == 1 and "diverged" in outcome.err
