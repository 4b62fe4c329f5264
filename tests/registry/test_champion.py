"""The champion is the better model, on the same rows and by the same method."""

import shutil

import pytest

import textnets
from tests.support import ROOT, SMALL_CLASSIFIER, result_of
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews

WEAK, STRONG = {"features.max_features": 3}, {}
FOLDS = SMALL_CLASSIFIER | {"train.folds": 2, "train.epochs": 2}


def grown_to(count, folder, **options):
    return textnets.prepare(list(synthetic_reviews(count)), folder / str(count), **options)[
        "corpus"
    ]


def test_on_a_grown_corpus_the_better_classifier_wins(corpus, tmp_path):
    grown, regrown = grown_to(2000, tmp_path, seed=1), grown_to(2400, tmp_path, seed=2)
    textnets.train("svm", corpus, "growing", settings=WEAK)
    assert textnets.train("svm", grown, "growing", settings=STRONG)["champion"]
    note = textnets.train("svm", regrown, "growing", settings=WEAK)["champion_note"]
    learned = {row.text for row in Corpus.open(grown).records("train")}
    new = sum(row.text not in learned for row in Corpus.open(regrown).records("validation"))
    assert f"still version 2: on the {new} validation rows that are new to both" in note


@pytest.mark.parametrize("metric", ["bits_per_byte", "regex/all_units_mcc"])
def test_and_so_does_the_better_language_model(metric, corpus, tmp_path):
    def train(data, units, steps):
        settings = {"model.num_units": units, "train.max_steps": steps, "train.metric": metric}
        settings |= {"train.checkpoint_every": steps}
        name = f"growing-{metric[:4]}"
        return textnets.train("char-lstm", data, name, settings=settings, watch="regex:[aeiou]")

    train(corpus, 1, 1)
    assert train(grown_to(2000, tmp_path), 16, 30)["champion"]
    assert "new to both" in train(corpus, 1, 1)["champion_note"]


def test_folds_and_a_hold_out_are_compared_on_the_held_out_rows(tmp_path):
    few = grown_to(400, tmp_path)
    folded = textnets.train("token-densenet", few, "methods", settings=FOLDS)
    note = textnets.train("svm", few, "methods", settings=WEAK)["champion_note"]
    rows = Corpus.open(few).rows("validation")
    assert folded["validation"]["rows"] > 5 * rows and f"on the {rows} validation rows" in note


def test_a_cross_validated_champion_gains_nothing_from_rows_it_has_learned(tmp_path):
    rows = [r | {"label": "ab"[at % 2]} for at, r in enumerate(synthetic_reviews(400))]
    few = textnets.prepare(rows, tmp_path)["corpus"]
    textnets.train("token-densenet", few, "memoriser", settings=FOLDS)
    result = textnets.train("svm", few, "memoriser", settings={"train.metric": "loss"} | WEAK)
    held = result["champion_note"] and float(result["champion_note"].split(" of ")[1].split()[0])
    assert result["champion"] or held > 0.5  # Guessing has a loss of 0.69, and memory next to none.


def test_a_dictionary_of_a_replaced_source_is_not_compared(corpus, tmp_path):
    settings = {"model.source": str(tmp_path), "model.max_rows": 300, "train.max_steps": 2}
    for sample in ("char-lstm", "char-mlstm"):
        shutil.copytree(ROOT / "tests/formats/v2/models" / sample, tmp_path, dirs_exist_ok=True)
        result = textnets.train("dictionary", corpus, "replaced", settings=settings)
    assert "another source's units" in result["champion_note"]


def test_a_dictionary_is_rescored_on_a_grown_corpus(dictionary, tmp_path):
    result_of("models", "export", "units", "--out", tmp_path / "units")
    result_of("models", "register", tmp_path / "units", "--name", "regrown")
    settings = {"model.source": "lm/1", "model.max_rows": 300, "train.max_steps": 2}
    result = textnets.train("dictionary", grown_to(1500, tmp_path), "regrown", settings=settings)
    assert "new to both, its val_bits_saved" in result["champion_note"]


def test_an_older_champion_on_its_own_corpus_keeps_its_score(tmp_path):
    sample = ROOT / "tests/formats/v2"
    old = result_of("models", "register", sample / "models/char-lstm", "--name", "aged")
    settings = {"model.num_units": 4, "train.max_steps": 1, "train.lr": 1e-9}
    note = textnets.train("char-lstm", sample / "corpus", "aged", settings=settings)[
        "champion_note"
    ]
    assert f"version 1: its val_bits_per_byte of {old['metrics']['val_bits_per_byte']:.4f}" in note
