import json

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import textnets
from tests.support import HOSTILE, fits_both_widths, result_of, run, write_jsonl
from textnets.corpus.synthetic import synthetic_reviews
from textnets.features.sentences import sentences_of


@pytest.fixture(scope="module")
def found(language_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("themes")
    rows = ({**row, "text": f"={HOSTILE}. {row['text']}"} for row in synthetic_reviews(900, seed=5))
    return result_of(
        "themes", "lm/1", "--data", write_jsonl(folder / "a.jsonl", rows), "--out", folder
    )


def test_themes_from_a_file_to_a_page(found, page):
    confirmed = [theme for theme in found["themes"] if theme["confirmed"]]
    assert found["model"] == "models:/themes/1" and confirmed[0]["effect"] < -1
    assert all(review["rating"] <= 2 for review in confirmed[0]["reviews"])
    table = pd.read_csv(found["table"]).fillna("")
    assert (
        len(table) == found["training_texts"] + found["test_texts"] and table["text"][0][:2] == "'="
    )
    has_first = table["themes"].str.split("; ").map(lambda names: confirmed[0]["name"] in names)
    assert has_first.mean() >= confirmed[0]["share"] - 1e-9
    page.goto(f"file://{found['report']}")
    page.locator("summary").first.click()
    assert "<script>" in page.locator("blockquote").first.inner_text() and fits_both_widths(page)


def test_a_dictionary_of_sentences_is_used_as_it_is(found, corpus, tmp_path):
    by_class = textnets.themes(found["model"], corpus, tmp_path, by="label")
    assert by_class["model"] == found["model"] and by_class["themes"][0]["label"]
    model, sentences = textnets.load(found["model"]), ["The hose is great.", "I sent it back."]
    assert model.embed(" ".join(sentences))[0] == pytest.approx(
        model.embed(sentences).max(0), abs=1e-5
    )


def test_what_can_have_no_themes_is_refused(language_model, tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", ({"text": r["text"]} for r in synthetic_reviews(200)))
    outcome = run("themes", "lm", "--data", file, "--out", tmp_path / "out")
    assert outcome.status == 2 and "--rating-column" in outcome.err and "--by" not in outcome.err


def test_a_remedy_works_and_a_model_remembers_its_columns(language_model, tmp_path):
    rows = [
        {"said": r["text"], "text": "A stock reply to all.", "mark": r["rating"], "n": at % 7}
        for at, r in enumerate(synthetic_reviews(300))
    ]
    data = ["--data", write_jsonl(tmp_path / "a.jsonl", rows), "--name=marks", "--out"]
    first = ["themes", "lm", *data, tmp_path / "first", "--text-column=said"]
    assert "--rating-column" in run(*first).err
    found = result_of(*first, "--rating-column=mark")
    again = result_of("themes", found["model"], *data, tmp_path / "again")
    assert again["themes"] == found["themes"] != []


def test_sentences():
    assert sentences_of("Dr. Smith paid 3.50. It broke!\n* * *\nNever again") == [
        *("Dr. Smith paid 3.50.", "It broke!", "Never again")
    ]


def test_an_export_for_saelens_computes_the_same_units(found, tmp_path):
    result_of("models", "export", found["model"], "--format=saelens", "--out", tmp_path)
    w = safetensors.numpy.load_file(tmp_path / "sae_weights.safetensors")
    site = json.loads((tmp_path / "cfg.json").read_text())["metadata"]["hook_name"]
    before = (textnets.load("lm/1").embed("I love it.", site) - w["b_dec"]) @ w["W_enc"] + w[
        "b_enc"
    ]
    units = textnets.load(found["model"]).embed("I love it.")
    np.testing.assert_allclose(before * (before > w["threshold"]), units, atol=1e-5)
    assert (
        units.any()
        and run("models", "export", "lm", "--format=saelens", "--out", tmp_path / "x").status == 2
    )
