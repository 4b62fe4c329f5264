import gzip
import os

import pytest

from tests.support import write_jsonl
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import UserError
from textnets.io.outputs import LEDGER, Ledger
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.storage import Location
from textnets.pipeline import inputs
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.recipes import Recipes


def test_the_corpus_is_reused_only_while_its_inputs_hold_the_same_rows(tmp_path):
    ledger = Ledger(Location.of(tmp_path / "out"), "pipeline")

    def prepared(word):
        rows = ({"text": f"{word} {n}", "label": n % 2} for n in range(40))
        os.utime(path := write_jsonl(tmp_path / "a.jsonl", rows), (0, 0) if word == "new" else None)
        return Inputs([path], ReadOptions(), Splitting()).corpus(ledger)

    assert prepared("old") == prepared("old")
    with pytest.raises(UserError, match="have changed since"):
        prepared("new")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        LEDGER,
        "corpus",
        "inputs.sha256",
    ]


def test_new_options_leave_the_stamps_of_older_folders_valid():
    assert inputs._spelled(ReadOptions()) == (
        "ReadOptions(text_column=None, label_column=None, rating_column=None, "
        "label_from_filename=False, header=None, delimiter=None, encoding=None, "
        "max_malformed=0.1, multi_label=False, label_separator=None, sheet=None, "
        "exact_labels=False, quotes=None, known_columns=())"
    )
    assert inputs._spelled(Splitting(seed=1)) == (
        "Splitting(test_fraction=None, seed=1, validation=None, test=None, drop_repeats=False)"
    )
    assert "group_column='author'" in inputs._spelled(ReadOptions(group_column="author"))


def test_a_prepared_corpus_is_taken_as_it_is(corpus, tmp_path):
    given = Inputs([corpus], ReadOptions(), Splitting())
    assert str(given.corpus(Ledger(Location.of(tmp_path), "pipeline")).location) == corpus
    assert not any(tmp_path.iterdir())
    with pytest.raises(UserError, match="keeps its columns and its split"):
        Inputs([corpus], ReadOptions(), Splitting(seed=1)).survey()


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_a_corpus_is_sized_from_the_start_of_its_files(suffix, tmp_path, monkeypatch):
    content = write_jsonl(tmp_path / "a", synthetic_reviews(5000)).read_bytes()
    (path := tmp_path / f"a.jsonl{suffix}").write_bytes(
        gzip.compress(content) if suffix else content
    )
    monkeypatch.setattr(inputs, "SAMPLE_CHARS", 300_000)
    size = Inputs([path], ReadOptions(), Splitting()).survey()[0]
    assert size.training_rows == pytest.approx(0.54 * 5000, rel=0.15) and size.classes > 1


def test_each_stage_can_have_its_own_settings():
    recipes = Recipes.of(
        "char_lstm",
        "densenet",
        {
            "train.seed": 3,
            "lm.train.max_steps": 9,
            "lm-final.train.max_steps": 99,
            "model.blocks": 2,
        }
        | {"classifier-sweep.num_samples": 2, "dictionary.model.size": 64},
    )
    assert recipes.lm.for_sweep == {"train.seed": 3, "train.max_steps": 9}
    assert recipes.lm.for_final == {"train.seed": 3, "train.max_steps": 99}
    assert recipes.classifier.for_sweep == {"train.seed": 3, "model.blocks": 2, "num_samples": 2}
    assert recipes.for_dictionary == {"model.size": 64}
    assert recipes.usual_classifier().features.kind == "word2vec"
    with pytest.raises(UserError, match=r"no setting train\.rate"):
        Recipes.of("char_lstm", "densenet", {"lm-final.train.rate": 1})
