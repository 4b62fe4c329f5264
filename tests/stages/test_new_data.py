"""A model reads new data as it read its training data."""

import pandas as pd
import pytest

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import SMALL_CLASSIFIER, trained_here


def trained(file, folder, kind="token-densenet", **options):
    corpus = textnets.prepare(file, folder, **options)["corpus"]
    settings = SMALL_CLASSIFIER | {"train.folds": 0} if kind == "token-densenet" else {}
    return trained_here(kind, corpus, settings)[0]


def saved(frame, folder):
    frame.to_csv(folder / "new.csv", index=False)
    return folder / "new.csv"


@pytest.fixture(scope="module")
def of_subjects(tmp_path_factory):
    columns = {"text_column": "subject", "label_column": "team"}
    return trained(FAULTS / "cols_train.csv", tmp_path_factory.mktemp("c"), **columns)


def test_the_same_columns_come_first(of_subjects, tmp_path):
    frame = pd.read_csv(new := FAULTS / "cols_new.csv").assign(text="decoy words", label="decoy")
    for data in (new, saved(frame, tmp_path), frame):
        assert textnets.evaluate(of_subjects, data)["accuracy"] == 1
        rows = textnets.predict(of_subjects, data)["predictions"]
        assert [row["prediction"] for row in rows] == list(frame["team"])
    assert [row["prediction"] for row in of_subjects.predict(frame)] == list(frame["team"])
    vectors = of_subjects.embed(list(frame["subject"]))
    assert (of_subjects.embed(frame) == vectors).all()
    assert textnets.embed(of_subjects, new)["embeddings"][0]["embedding"] == pytest.approx(
        vectors[0]
    )
    assert textnets.evaluate(of_subjects, new, text_column="body")["accuracy"] < 0.5


def test_the_probe_reads_them_too(of_subjects, tmp_path):
    frame = pd.read_csv(FAULTS / "more_classes.csv").query("label in @of_subjects.labels")
    expected = textnets.probe(of_subjects, saved(frame, tmp_path), tmp_path / "a", concepts="label")
    renamed = saved(frame.set_axis(["subject", "team"], axis=1).assign(text="a decoy"), tmp_path)
    found = textnets.probe(of_subjects, renamed, tmp_path / "b", concepts="label")
    assert found["concepts"] == expected["concepts"]


def test_joined_columns_are_joined_again(tmp_path):
    model = trained(FAULTS / "cols_train.csv", tmp_path, "svm", text_column=["body", "subject"])
    frame = {"subject": ["the refund", "the parcel"], "body": ["Thanks", None]}
    assert model.predict(frame) == model.predict(["Thanks\nthe refund", "the parcel"])


def test_labels_are_matched_to_the_models(tmp_path, of_subjects):
    model, floats = trained(FAULTS / "int_train.csv", tmp_path), FAULTS / "float_test.csv"
    assert textnets.evaluate(model, floats)["accuracy"] > 0.95
    for refused, options in ((model, {"exact_labels": True}), (of_subjects, {})):
        with pytest.raises(textnets.UserError, match="knows none of the data's labels"):
            textnets.evaluate(refused, floats, **options)


@pytest.mark.parametrize(
    "kind",
    ["token-densenet", pytest.param("densenet", marks=[pytest.mark.integration, pytest.mark.slow])],
)
def test_a_child_learns_new_classes_and_names_a_lost_one(kind, tmp_path, caplog):
    # Without the filler words both networks converge, so that chance does not decide between them.
    small = {"features.max_df": 0.1, "model.growth_rate": 24, "model.layers": 1}
    small |= {"train.batch_size": 16, "train.epochs": 24}
    settings = small if kind == "densenet" else {"train.folds": 0}

    def train(file, name, **options):
        corpus = textnets.prepare(FAULTS / file, tmp_path / name)["corpus"]
        return textnets.train(kind, corpus, f"{kind}-{name}", settings=settings, **options)["model"]

    parent = train("parent.csv", "parent")
    child, fresh = (
        train("more_classes.csv", "child", from_model=parent),
        train("more_classes.csv", "new"),
    )
    compared = textnets.evaluate([child, fresh], FAULTS / "more_classes_test.csv")
    assert compared["accuracy"] > compared["second"]["accuracy"] - 0.03
    assert compared["accuracy"] > (0.85 if kind == "densenet" else 0.97)  # Guessing gives 0.2.
    assert "will not predict" not in caplog.text
    train("two_of_three.csv", "fewer", from_model=parent)
    assert "no text of 'shipping', so the new model will not predict" in caplog.text
