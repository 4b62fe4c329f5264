import json
import random
from pathlib import Path

import numpy as np
import pytest

import textnets
from tests.support import result_of, trained_here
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


def test_each_unit_behind_an_answer_has_the_phrase_that_fired_it_and_its_name(
    classifier, corpus, tmp_path
):
    report = textnets.probe(classifier["model"], corpus, tmp_path, max_documents=400)["report"]
    atlas, model = (
        json.loads(Path(report).with_name("atlas.json").read_text()),
        textnets.load(classifier["model"]),
    )
    text = "It came on a day in May, as the seller had said that it would. The hose is good."
    (answer,) = model.predict(text, explain=True)
    assert len(answer["units"]) == 3 and any("hose" in own["phrase"] for own in answer["units"]), (
        answer
    )
    for own in answer["units"]:
        assert own["name"] == (", ".join(atlas["units"][own["unit"]]["name"]) or None)
        spans = model.trace(text, unit=own["unit"])
        strongest = max(spans, key=lambda span: span["value"])
        assert (
            "".join(span["text"] for span in spans) == text
            and strongest["text"].strip() in own["phrase"]
        )
        assert strongest["value"] == pytest.approx(model.embed(text)[0, own["unit"]], abs=1e-5)
    assert (
        any(own["name"] for own in answer["units"])
        and model.predict(" ", explain=True)[0]["units"] == []
    )


def test_a_network_that_reads_one_vector_names_the_word_that_fired_each_unit(corpus):
    small = {"model.blocks": 1, "model.layers": 1, "features.max_features": 64}
    model = trained_here(
        "densenet", corpus, small | {"train.max_steps": 8, "train.batch_size": 16}
    )[0]
    units = model.predict("The hose is good", explain=True)[0]["units"]
    assert units and {own["phrase"] for own in units} <= {"The", "hose", "is", "good"}
    with pytest.raises(textnets.UserError, match="nothing to trace"):
        model.trace("The hose", unit=0)
