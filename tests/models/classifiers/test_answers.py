import random

import numpy as np
import pytest

import textnets
from tests.support import result_of
from textnets.corpus.synthetic import synthetic_reviews
from textnets.features.text import cased_tokens
from textnets.models.explanations import without_words

TEXTS = [review["text"] for review in synthetic_reviews(40, seed=5)]


def test_removing_the_named_words_moves_a_decision_more_than_removing_others(classifier):
    model, choose, drops = textnets.load("topics"), random.Random(0), []
    for text, row in zip(TEXTS, model.predict(TEXTS, explain=True), strict=True):
        named = [part["word"].lower() for part in row["explanation"][:2]]
        others = choose.sample(sorted({w.lower() for w in cased_tokens(text)} - {*named}), 2)
        shares = model.probabilities([without_words(text, words) for words in (named, others)])
        drops.append(row["score"] - shares[:, model.labels.index(row["prediction"])])
    of_named, of_others = np.array(drops).T
    assert (of_named > of_others).mean() > 0.9 and of_named.mean() > 5 * abs(of_others).mean()


def test_words_go_whole_and_in_any_case():
    assert without_words("The theme, THE end: 电池坏", ["the", "池", ":"]) == " theme,  end 电坏"
    assert without_words("", ["a"]) == ""


def test_a_low_score_abstains(classifier):
    texts = ["--text=\u00a7", f"--text={TEXTS[0]}", "--explain"]
    unclear, clear = result_of("predict", "topics", *texts, "--min-score=0.8")["predictions"]
    assert (unclear["prediction"], unclear["explanation"]) == (None, []) and unclear["score"] < 0.8
    assert clear["prediction"] == clear["explanation"][0]["label"] and clear["score"] >= 0.8


@pytest.mark.parametrize("top_k", [0, -1, 1.5, "2", None, True])
def test_only_a_whole_positive_number_of_labels_can_be_asked_for(classifier, top_k, tmp_path):
    with pytest.raises(textnets.UserError, match="top_k cannot be"):
        textnets.load("topics").predict(TEXTS, top_k=top_k)
    (out := tmp_path / "kept.csv").write_text("earlier")
    with pytest.raises(textnets.UserError, match="top_k cannot be"):
        textnets.predict("topics", texts=TEXTS, out=out, top_k=top_k, overwrite=True)
    assert out.read_text() == "earlier"


def test_mlflow_refuses_such_a_number_as_a_bad_request(classifier):
    from mlflow import MlflowException, pyfunc

    from textnets.registry.store import Store

    served = pyfunc.load_model(Store.open().client.get_model_version("topics", "1").source)
    assert "prediction_2" in served.predict(TEXTS[:1], params={"top_k": np.int64(2)})[0]
    for top_k in (0, -1, 1.5):
        with pytest.raises(MlflowException, match="top_k") as refusal:
            served.predict(TEXTS, params={"top_k": top_k})
        assert refusal.value.get_http_status_code() == 400
