import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import SMALL_CLASSIFIER, result_of, run, tagged_texts
from textnets import TextClassifier
from textnets.corpus.synthetic import synthetic_reviews

FRAME = pd.DataFrame(synthetic_reviews(700))
NUMBERS = FRAME["label"].map({name: 9 + at for at, name in enumerate(sorted({*FRAME["label"]}))})
QUICK = SMALL_CLASSIFIER | {"train.epochs": 1, "train.folds": 0}


def test_it_keeps_the_callers_labels_and_saves_a_model(tmp_path):
    fitted = TextClassifier(settings=QUICK).fit(FRAME, NUMBERS)
    said, shares = fitted.predict(FRAME["text"]), fitted.predict_proba(FRAME)
    assert fitted.classes_.tolist() == [9, 10, 11, 12] and (said == NUMBERS).mean() > 0.9
    assert (fitted.classes_[shares.argmax(1)] == said).all()
    np.testing.assert_allclose(shares.sum(1), 1)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(FRAME), shares)

    fitted.save(tmp_path / "saved")
    result_of("models", "register", tmp_path / "saved", "--name", "from-python")
    for name in (tmp_path / "saved", "from-python"):
        assert [int(row["prediction"]) for row in textnets.load(name).predict(FRAME)] == list(said)
    outcome = run("models", "export", "from-python", "--out", tmp_path / "x.onnx")
    assert outcome.status == 2 and "folder" in outcome.err and not (tmp_path / "x.onnx").exists()


def test_it_works_in_scikit_learns_tools():
    lower = FunctionTransformer(lambda texts: texts.str.lower())
    pipeline = make_pipeline(lower, TextClassifier(settings=QUICK))
    assert cross_val_score(pipeline, FRAME["text"], FRAME["label"], cv=2).min() > 0.85
    grid = {"settings": [{"features.max_features": 1}, {"features.max_features": 200}]}
    search = GridSearchCV(TextClassifier("svm"), grid, cv=2, scoring="neg_log_loss")
    assert search.fit(FRAME, NUMBERS).best_params_ == {"settings": grid["settings"][1]}


def test_a_table_of_flags_is_multi_label():
    table, binary = tagged_texts(700), MultiLabelBinarizer()
    flags = pd.DataFrame(binary.fit_transform(table["labels"]), columns=binary.classes_)
    fitted = TextClassifier(settings=QUICK).fit(table["text"], flags)
    assert fitted.predict(["some wheat and gold today"]).tolist() == [[0, 1, 1]]
    assert fitted.model_.labels == ["energy", "grain", "metal"]


@pytest.mark.parametrize("y", [["a", "a"], ["a"], ["a", None], [1.0, np.nan], [["a"], ["a", "b"]]])
def test_labels_that_cannot_be_learned_are_refused(y):
    with pytest.raises(textnets.UserError, match="Give"):
        TextClassifier().fit(["one text", "another"], y)
    with pytest.raises(NotFittedError):
        TextClassifier().predict(["one text"])


@pytest.mark.integration
def test_it_needs_neither_ray_nor_mlflow():
    script = """
import sys, textnets
assert set(dir(textnets)) == {*textnets.__all__, "__version__"} and "torch" not in sys.modules
texts = ["a cat", "the cat", "a dog", "the dog"]
fitted = textnets.TextClassifier(settings={"train.folds": 2}).fit(texts, list("ccdd"))
assert fitted.predict(["cat"]) == ["c"] and not {"ray", "mlflow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_two_label_columns_are_scored_as_three_are():
    frame = pd.read_csv(FAULTS / "two_flags.csv")
    flags, estimator = frame[["billing", "login"]], textnets.TextClassifier("svm")
    assert cross_val_score(estimator, frame["text"], flags, scoring="roc_auc").min() > 0.8


@pytest.mark.parametrize("form", [list, pd.Series])
def test_a_missing_label_is_refused(form):
    frame = pd.read_csv(FAULTS / "blank_labels.csv")
    with pytest.raises(textnets.UserError, match="a label is missing"):
        textnets.TextClassifier("svm").fit(frame["text"], form(frame["label"]))
