import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import textnets
from tests.support import SMALL_CLASSIFIER, same_weights, tagged_texts, trained_here
from textnets.corpus.manifest import Corpus

STEPS = {"train.batch_size": 16, "train.max_steps": 6, "train.multi_label": True}
SMALL = {
    "naive-bayes": {},
    "svm": {},
    "clstm": {"model.num_units": 8},
    "densenet": {"model.layers": 1, "model.blocks": 1},
    "token-densenet": {"model.embedding_size": 8},
}


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    return textnets.prepare(tagged_texts(1200), tmp_path_factory.mktemp("sets"), multi_label=True)[
        "corpus"
    ]


@pytest.mark.parametrize("kind", SMALL)
def test_every_classifier_learns_sets_and_resumes_exactly(kind, tagged):
    settings = STEPS | SMALL[kind]
    model, resumed = (trained_here(kind, tagged, settings, pause)[0] for pause in (None, 3))
    assert same_weights(model, resumed) and model.info["metric"] == "val_micro_f1"
    (row,) = model.predict("about wheat")
    assert len(row["prediction"]) == len(row["score"]) and {*row["prediction"]} <= {*model.labels}


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("token-densenet", SMALL_CLASSIFIER),
        ("token-densenet", SMALL_CLASSIFIER | {"model.solver_bytes": 0}),
        ("svm", {"features.max_df": 1.0, "train.epochs": 5}),
        ("naive-bayes", {"features.max_df": 1.0}),
    ],
)
def test_each_label_is_learned_on_its_own(kind, settings, tagged):
    model = trained_here(kind, tagged, settings | {"train.multi_label": True})[0]
    rows = list(Corpus.open(tagged).records("test"))
    binary = MultiLabelBinarizer(classes=model.labels).fit_transform
    true = binary(row.text_labels for row in rows)
    said = binary(row["prediction"] for row in model.predict(row.text for row in rows))
    result = textnets.evaluate(model, tagged)
    assert result["micro_f1"] == pytest.approx(f1_score(true, said, average="micro"))
    assert result["macro_f1"] == pytest.approx(f1_score(true, said, average="macro"))
    assert result["accuracy"] == pytest.approx(np.mean((true == said).all(1)))
    assert result["micro_f1"] > 0.9


def test_the_corpus_decides_and_the_registry_and_the_probe_follow(tagged, tmp_path):
    result = textnets.train("token-densenet", tagged, "tags", settings=SMALL_CLASSIFIER)
    assert next(iter(result["metrics"])) == "val_micro_f1"
    both, none = textnets.load("tags").predict(["some wheat and oil today", "some news today"], 2)
    assert sorted(both["prediction"]) == ["energy", "grain"] and none["prediction"] == []
    assert both["prediction_2"] == "metal" and min(both["score"]) > 0.5 > both["score_2"]

    found = textnets.probe("tags", tagged, tmp_path, concepts="label", max_documents=300)
    assert [c["name"] for c in found["concepts"]] == ["label:energy", "label:grain", "label:metal"]
    assert {sum(c["test_texts"]) for c in found["concepts"]} == {90}  # those with no label too
