import shutil
from dataclasses import replace

import numpy as np
import pytest

import textnets
from tests.support import (
    ROOT,
    SMALL_DICTIONARY,
    as_options,
    features_of,
    result_of,
    run,
    same_weights,
    trained_here,
)
from textnets.bundle import probeable_of
from textnets.io.storage import home
from textnets.registry.store import Store
from textnets.training.tasks import activations

TEXTS = ["The battery is great.", "", "It broke after a week, sadly."]


def test_it_learns_and_records_its_source(dictionary, language_model):
    scores = dictionary["metrics"]
    assert next(iter(scores)) == "val_bits_saved" and scores["val_variance_explained"] > 0.6
    assert scores["val_active_units"] == pytest.approx(4, abs=0.5)
    assert 0 < scores["val_bits_lost"] < 1
    tags = Store.open().client.get_model_version("units", "1").tags
    assert (tags["source"], tags["site"]) == (language_model["model"], "word")


def test_few_units_die_unless_there_are_more_than_the_text_needs(dictionary, corpus):
    """The made-up reviews have so few words that 128 units explain them with some to spare."""
    source, smaller = replace(textnets.load("lm"), name="lm"), SMALL_DICTIONARY | {"model.size": 32}
    dead = trained_here("dictionary", corpus, smaller, source=source)[0].info["metrics"]
    assert dead["val_dead_units"] < 0.2 < dictionary["metrics"]["val_dead_units"]


def test_it_works_on_its_own(dictionary, tmp_path, monkeypatch):
    expected = textnets.load("units").embed(TEXTS)
    result_of("models", "export", "units", "--out", tmp_path / "model")
    monkeypatch.setenv("TEXTNETS_HOME", str(tmp_path / "empty"))
    model = textnets.load(tmp_path / "model")
    np.testing.assert_array_equal(model.embed(TEXTS), expected)
    assert expected.shape == (3, 128) and 0 < np.count_nonzero(expected[0]) < 64
    assert not expected[1].any()
    assert model.generate("The", clamp={int(expected[0].argmax()): 5}) != model.generate("The")
    assert model.generate("The") == model.source.generate("The")


def test_its_control_is_a_trained_dictionary_of_the_untrained_source(dictionary, corpus):
    twin = probeable_of(textnets.load("units")).untrained()
    source = probeable_of(textnets.load("lm")).untrained()
    positions = [source.pieces(TEXTS[2], "word").positions]
    rows = source.read(TEXTS[2:], positions).of_positions["word"]
    units = twin.read(TEXTS[2:], positions).of_positions["units"]
    rebuilt = units @ twin.directions("units") * twin.coder.scale.item()
    centred = rows - twin.coder.mean.numpy()
    assert np.square(rebuilt - centred).sum() < 0.5 * np.square(centred).sum()


def test_resuming_is_exact_and_activations_are_shared(corpus, dictionary):
    source = replace(textnets.load("lm/1"), name="models:/lm/1")
    settings = SMALL_DICTIONARY | {
        "train.max_steps": 80,
        "train.checkpoint_every": 40,
        "model.size": 64,
    }
    whole, job, _ = trained_here("dictionary", corpus, settings, source=source)
    resumed, *_ = trained_here("dictionary", corpus, settings, pause_at=50, source=source)
    assert whole.info["step"] == 80 and same_weights(whole, resumed)
    (record,) = (home() / "storage/runs/units").glob("*/run.json")
    assert features_of(job).folder.name in record.read_text()
    assert 4000 <= sum(s.rows for s in features_of(job).shards("train")) < 4100


def test_activations_in_many_shards_are_learned_as_well(corpus, dictionary, monkeypatch):
    monkeypatch.setattr(activations, "SHARD_TEXTS", 30)
    source, settings = (
        replace(textnets.load("lm/1"), name="lm"),
        SMALL_DICTIONARY | {"model.max_rows": 3900},
    )
    model, job, _ = trained_here("dictionary", corpus, settings, source=source)
    assert len(features_of(job).shards("train")) > 2
    assert model.info["metrics"]["val_variance_explained"] > 0.6


def test_resuming_refuses_a_size_or_source_that_has_changed(corpus, language_model, tmp_path):
    result_of("models", "export", "lm", "--out", tmp_path / "a")
    settings = {"model.source": str(tmp_path / "a"), "model.max_rows": 300, "train.max_steps": 2}
    first = textnets.train("dictionary", corpus, "again", settings=settings)
    again = textnets.train("dictionary", corpus, "again", settings=settings, resume=True)
    assert again["model"] == first["model"]
    textnets.train("dictionary", corpus, "sized", settings=settings | {"model.size": 24})
    with pytest.raises(textnets.UserError, match=r"model\.size was 24"):
        textnets.train("dictionary", corpus, "sized", settings=settings, resume=True)
    shutil.rmtree(tmp_path / "a")
    shutil.copytree(ROOT / "tests/formats/v1/models/char-lstm", tmp_path / "a")
    with pytest.raises(textnets.UserError, match="Cannot resume"):
        textnets.train("dictionary", corpus, "again", settings=settings, resume=True)


def test_a_classifiers_documents_have_a_dictionary_too(corpus, classifier, tmp_path):
    settings = {"model.source": "topics", "train.max_steps": 300, "train.checkpoint_every": 300}
    result = textnets.train("dictionary", corpus, "of-topics", settings=settings)
    assert "val_bits_lost" not in result["metrics"]
    (choice,) = (home() / "storage/activations").rglob("size-usual.json")
    assert textnets.load("of-topics").embed("Fine.").shape == (1, int(choice.read_text()))
    found = textnets.probe("of-topics", corpus, tmp_path, concepts="sentiment", max_documents=300)
    assert found["concepts"][0]["feature"] == "units"
    assert "This needs a language model" in run("generate", "of-topics").err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "model.source=lm"),
        ({"model.source": "lm", "model.site": "wrod"}, "Did you mean word?"),
        ({"model.source": "topics", "model.per": "position"}, "no units for each position"),
        ({"model.source": "topics", "train.metric": "bits_lost"}, "needs a language model"),
        (SMALL_DICTIONARY | {"model.active": 200}, "Raise model.size"),
    ],
)
def test_refusals(settings, message, corpus, language_model, classifier):
    outcome = run("train", "dictionary", "--data", corpus, "--name=x", *as_options(settings))
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.integration
def test_ddp_and_a_sweep_on_ray(ray_session, corpus, tmp_path):
    options = {"settings": SMALL_DICTIONARY, "storage": tmp_path}
    result = textnets.train("dictionary", corpus, "by-two", workers=2, **options)
    assert result["metrics"]["val_variance_explained"] > 0.6
    options["settings"] = SMALL_DICTIONARY | {"num_samples": 3, "model.active": [2, 4]}
    swept = textnets.tune("dictionary", corpus, "swept-units", **options)
    assert swept["metrics"]["val_bits_saved"] == max(trial["score"] for trial in swept["trials"])
    assert len(list(tmp_path.glob("activations/*/*"))) == 1
