"""No score includes a text that the model learned from.

The labels are coin flips, so a model that has memorised them is right on half of all other texts.
"""

import random
import shutil
from pathlib import Path

import pytest

import textnets
from tests.support import ROOT, result_of, run, write_jsonl
from textnets.corpus.manifest import Corpus
from textnets.registry.store import Store

MEMORISER = {"model.embedding_size": 8, "model.growth_rate": 4, "train.max_steps": 8}


def coin_flips(count):
    coin = random.Random(0)
    words = (" ".join(f"{coin.getrandbits(24):x}" for _ in range(4)) for _ in range(count))
    return [{"text": text, "label": coin.choice("ab")} for text in words]


ROWS = coin_flips(1500)


def prepared(folder, rows=ROWS, **options):
    return textnets.prepare(rows, folder, **options)["corpus"]


def texts_of(corpus, split):
    return {row.text for row in Corpus.open(corpus).records(split)}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    corpus = prepared(tmp_path_factory.mktemp("first"))
    result = textnets.train("token-densenet", corpus, "coins", settings=MEMORISER)
    assert result["beats_majority"] is False
    assert result["metrics"]["val_majority_accuracy"] == pytest.approx(0.5, abs=0.1)
    return corpus


@pytest.fixture(scope="module")
def reshuffled(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("reshuffled"), seed=1)


def test_evaluate_leaves_out_what_was_learned(first, reshuffled, tmp_path):
    learned = texts_of(first, "train")
    result = textnets.evaluate("coins", reshuffled)
    assert result["left_out"] == len(texts_of(reshuffled, "test") & learned) > 200
    assert result["rows"] == len(texts_of(reshuffled, "test") - learned)
    assert result["accuracy"] < 0.6 and not result["beats_majority"]
    shouted = write_jsonl(
        tmp_path / "a.jsonl", (r | {"text": f"{r['text'].upper()}!"} for r in ROWS)
    )
    outcome = run("evaluate", "coins", "--data", shouted)
    assert f"Leaving out {len(learned)} of the 1,500" in outcome.err and "commonest" in outcome.out
    asked_for = textnets.evaluate("coins", first, "train")
    assert asked_for["accuracy"] > 0.9 and asked_for["left_out"] == 0


def test_the_keys_go_with_an_export_and_not_with_the_served_model(first, reshuffled, tmp_path):
    result_of("models", "export", "coins", "--out", tmp_path / "m")
    result_of("models", "register", tmp_path / "m", "--name", "copied")
    models = "coins", tmp_path / "m", textnets.load("coins"), "copied"
    assert len({textnets.evaluate(model, reshuffled)["left_out"] for model in models}) == 1
    served = Path(
        Store.open().client.get_model_version("coins", "1").source.removeprefix("file://")
    )
    assert list(served.rglob("weights.*")) and not list(served.rglob("learned.safetensors"))
    (tmp_path / "m/learned.safetensors").unlink()
    assert textnets.evaluate(tmp_path / "m", reshuffled)["unknown_texts_of"] == [
        str(tmp_path / "m")
    ]


def test_two_versions_are_compared_on_rows_that_neither_learned(first, reshuffled):
    textnets.train("token-densenet", reshuffled, "other-coins", settings=MEMORISER)
    result = textnets.evaluate(["coins", "other-coins"], reshuffled, "all")
    assert result["left_out"] == len(texts_of(first, "train") | texts_of(reshuffled, "train"))
    low, high = result["comparison"]["interval"]
    assert low < 0 < high and result["rows"] == result["second"]["rows"]


def test_a_probe_of_coin_flips_finds_nothing(first, reshuffled, tmp_path):
    result = textnets.probe("coins", reshuffled, tmp_path, concepts="label")
    assert result["concepts"][0]["verdict"] == "not found"
    held_out = texts_of(reshuffled, "test") | texts_of(reshuffled, "validation")
    assert result["provenance"]["left_out"] == len(held_out & texts_of(first, "train"))


def test_a_child_is_not_scored_on_its_parents_texts(first, reshuffled):
    child = textnets.train(
        "token-densenet", reshuffled, "heir-of-coins", settings=MEMORISER, from_model="coins/1"
    )
    learned = texts_of(first, "train")
    assert child["validation"]["left_out"] == len(texts_of(reshuffled, "validation") & learned) > 20
    assert child["metrics"]["val_accuracy"] < 0.7
    result = textnets.evaluate("heir-of-coins", reshuffled)
    assert (
        result["rows"] == len(texts_of(reshuffled, "test") - learned) and result["accuracy"] < 0.6
    )


def test_a_dictionary_and_a_watch_leave_out_the_texts_behind_them(first, reshuffled, caplog):
    caplog.set_level("INFO", "textnets")
    settings = {"model.source": "coins/1", "train.max_steps": 2, "model.size": 16}
    result = textnets.train("dictionary", reshuffled, "of-coins", settings=settings, watch="label")
    unseen = texts_of(reshuffled, "validation") - texts_of(first, "train")
    assert result["validation"]["rows"] == len(unseen)
    assert f"Watching label on {len(unseen)} texts" in caplog.text


def test_a_language_model_is_validated_without_repeats_of_its_training_texts(tmp_path):
    settings = {"model.num_units": 4, "train.max_steps": 1}
    corpus = prepared(tmp_path, ROWS[:100], validation=ROWS[70:130], test_fraction=0)
    result = textnets.train("char-lstm", corpus, "repeats", settings=settings)
    assert result["validation"]["left_out"] == 30
    unseen = textnets.evaluate("repeats", ROWS[100:130])["bits_per_byte"]
    assert result["metrics"]["val_bits_per_byte"] == pytest.approx(unseen)


def test_with_few_labels_every_row_is_learned(tmp_path):
    few, settings = prepared(tmp_path / "few", ROWS[:150]), MEMORISER | {"train.folds": 2}
    textnets.train("token-densenet", few, "few-coins", settings=settings)
    with pytest.raises(textnets.UserError, match="too few to score"):
        textnets.evaluate("few-coins", few, "validation")
    with pytest.raises(textnets.UserError, match=r"rows to cross-validate on.*too few"):
        textnets.train("token-densenet", few, "few-coins", from_model="few-coins")
    grown = prepared(tmp_path / "grown", ROWS[:300])
    child = textnets.train(
        "token-densenet", grown, "few-coins", settings=settings, from_model="few-coins"
    )
    learned = len(texts_of(few, "train") | texts_of(few, "validation"))
    assert child["validation"]["left_out"] == learned and child["metrics"]["val_accuracy"] < 0.7


def test_an_older_model_says_that_its_texts_are_unknown(corpus, tmp_path):
    older = shutil.copytree(ROOT / "tests/formats/v2/models/char-lstm", tmp_path / "older")
    assert "no record of the texts" in run("evaluate", older, "--data", corpus).err
    child = textnets.train(
        "char-lstm", corpus, "of-older", settings={"train.max_steps": 1}, from_model=older
    )
    assert child["validation"]["unknown_texts_of"] == [str(older)]
    assert textnets.evaluate("of-older", corpus)["unknown_texts_of"] == [str(older)]
