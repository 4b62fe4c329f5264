import json
import time
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml

import textnets
from tests.pipeline.begun import Begun
from tests.support import HOSTILE, fits_both_widths, result_of, run, write_jsonl
from tests.theming.reviews import kettle_reviews
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.features.sentences import sentences_of
from textnets.io.outputs import Ledger
from textnets.pipeline.runner import Runner, StageRun
from textnets.pipeline.stages import all_stages
from textnets.pipeline.stages.themes import THEMES
from textnets.registry.store import Store

FAULTS = Path(__file__).parents[1] / "theming/faults"
LEAK, REFUND = "The lid leaks badly.", "The shop refused my refund."


def complaints(result):
    return [theme for theme in result["themes"] if theme["confirmed"] and theme["effect"] < 0]


@pytest.fixture(scope="module")
def kettles(tmp_path_factory):
    rows = [
        {"id": f"secret-{at}", "said": f"={HOSTILE}.<br>{row['text']}", "mark": row["rating"]}
        | {"day": f"2024-{at % 6 + 1:02}-15", "shop": HOSTILE if at % 2 else "north"}
        for at, row in enumerate(kettle_reviews(700))
    ]
    rows += [rows[0] | {"said": LEAK, "mark": None}] * 2 + [rows[0] | {"said": ""}]
    return write_jsonl(tmp_path_factory.mktemp("reviews") / "a.jsonl", rows)


@pytest.fixture(scope="module")
def found(kettles, tmp_path_factory):
    command = ["themes", "--data", kettles, "--out", tmp_path_factory.mktemp("themes")]
    command += ["--name=kettle", "--text-column=said", "--date-column=day", "--segment-column=shop"]
    assert "--rating-column" in run(*command).err  # The refusal must not block its remedy.
    return result_of(*command, "--rating-column=mark")


def test_themes_from_a_file_to_a_page(found, page):
    leak, refund = complaints(found)
    assert found["model"] == "models:/kettle/1" and (leak["unit"], refund["unit"]) == (1, 2)
    assert "leak" in leak["name"] and found["low_ratings_covered"] > 0.95
    assert len(leak["periods"]) == 6 and not leak["rising"]
    assert {own["name"]: own["texts"] for own in leak["segments"]} == {"north": 352, HOSTILE: 350}
    page.goto(f"file://{found['report']}")
    for summary in page.locator("summary").all()[:3]:
        summary.click()
    quoted = page.locator("blockquote").first.inner_text()
    assert "<script>" in quoted and "<br>" not in quoted and fits_both_widths(page)
    assert "secret" not in page.content()


def test_the_table_has_every_row_and_agrees_with_predict(found, kettles):
    table, given = pd.read_csv(found["table"], na_filter=False), pd.read_json(kettles, lines=True)
    assert table["id"].tolist() == given["id"].tolist() and table["said"][0][:2] == "'="
    name = complaints(found)[0]["name"]
    assert table["themes"][-3:].tolist() == [name, name, ""]
    said = textnets.predict("kettle/1", kettles)["predictions"]
    assert [set(filter(None, own.split("; "))) for own in table["themes"]] == [
        set(row["prediction"] or ()) for row in said
    ]


def test_a_fault_that_is_only_supposed_is_no_complaint(found):
    stated, supposed = textnets.load(found["model"]).predict(
        ["The lid leaks badly.", "If the lid leaks badly."]
    )
    assert stated["prediction"] and not supposed["prediction"]


def test_mlflow_gives_each_theme_with_its_clause(found):
    texts = [f"The box is grey but {LEAK.lower()} {REFUND}", "The cord is grey."]
    source = Store.open().client.get_model_version("kettle", "1").source
    said = mlflow.pyfunc.load_model(source).predict(texts)
    assert said == textnets.load(found["model"]).predict(texts) and said[1]["prediction"] == []
    assert dict(zip(said[0]["prediction"], said[0]["clauses"], strict=True)) == {
        theme["name"]: clause
        for theme, clause in zip(complaints(found), (LEAK.lower(), REFUND), strict=True)
    }


def test_registered_themes_remember_their_columns_and_give_the_same(found, kettles, tmp_path):
    again = textnets.themes(
        found["model"], kettles, tmp_path, date_column="day", segment_column="shop"
    )
    assert again["model"] == found["model"] and again["themes"] == found["themes"]
    with pytest.raises(textnets.UserError, match="already exists"):
        textnets.themes(found["model"], kettles, tmp_path)


def test_next_months_reviews_keep_the_names_and_show_a_new_complaint(found, tmp_path):
    rows = kettle_reviews(700, seed=1, kinds=("leak", "refund", "rust"))
    later = textnets.themes(found["model"], write_jsonl(tmp_path / "a.jsonl", rows), tmp_path)
    (new,) = (theme for theme in later["themes"] if theme["new"])
    assert "rust" in new["name"] and new["unit"] > len(found["themes"])
    assert {(x["unit"], x["name"]) for x in complaints(later) if not x["new"]} == {
        (x["unit"], x["name"]) for x in complaints(found)
    }
    unrated = write_jsonl(tmp_path / "b.jsonl", [{"text": LEAK}, {"text": "The box is grey."}])
    leak = textnets.themes(found["model"], unrated, tmp_path / "unrated")["themes"][0]
    assert (leak["share"], leak["effect"]) == (0.5, complaints(found)[0]["effect"])


def test_an_edit_renames_merges_drops_and_adds(found, kettles, tmp_path):
    content = yaml.safe_load(Path(found["editable"]).read_text())
    first, second = content["themes"][:2]
    added = {"name": "grey", "examples": ["The cord is grey.", "The box is grey."]}
    content["themes"] = [first | {"name": "faults"}, second | {"name": "faults"}, added]
    (file := tmp_path / "themes.yaml").write_text(written := yaml.safe_dump(content))
    result = result_of("themes", "--edit", file, "--data", kettles, "--out", tmp_path)
    assert result["model"] == "models:/kettle/2" and file.read_text() == written
    assert [(x["name"], x["units"], x["confirmed"]) for x in result["themes"]] == [
        ("faults", [1, 2], True),
        ("grey", [len(found["themes"]) + 1], False),
    ]
    said = textnets.load("kettle").predict([LEAK, REFUND, "The box is grey."])
    assert [row["prediction"] for row in said] == [["faults"], ["faults"], ["grey"]]

    file.write_text(yaml.safe_dump(content | {"themes": [first | {"number": 999}]}))
    refused = run("themes", "--edit", file, "--data", kettles, "--out", tmp_path / "other")
    assert refused.status == 2 and "999" in refused.err


def test_names_are_bare_of_function_words_in_any_language(tmp_path):
    result = textnets.themes(None, FAULTS / "function_words.csv", tmp_path, name="german")
    names = [theme["name"].lower().split() for theme in complaints(result)]
    assert all(sum(word in name for name in names) == 1 for word in ("akku", "undicht"))
    assert not {"der", "die", "das", "ist", "nach", "zu"} & {x[at] for x in names for at in (0, -1)}


def test_what_can_have_no_themes_is_refused(tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", ({"text": r["text"]} for r in synthetic_reviews(200)))
    outcome = run("themes", "--data", file, "--out", tmp_path / "out")
    assert outcome.status == 2 and "--rating-column" in outcome.err and "--by" not in outcome.err
    outcome = run("themes", "--data", FAULTS / "emoji_only.csv", "--out", tmp_path / "out")
    assert outcome.status == 2 and "no words" in outcome.err


def test_the_pipelines_stage_follows_an_unfinished_dictionary_and_runs_once(corpus, tmp_path):
    begun = Begun.of(corpus, tmp_path)
    request, journal = begun.request, begun.journal
    lm = begun.run("language model", "first-lm", 1200, begun.run_sweeps())
    begun.run("themes", "first-themes", 30, lm, is_finished=False)
    journal.work.sizes["themes"] = {"documents": 600, "dictionary_rows": 3000}
    ledger = Ledger(request.out, "first")
    runner = Runner(all_stages(), request, journal, Corpus.open(corpus), ledger, time.monotonic())
    first, again = (THEMES.run(StageRun(runner, THEMES, lm))["themes"] for _ in range(2))
    assert first == again and first.model == "models:/first-themes/1" and first.themes[0].confirmed
    assert "themes" in begun.progress.finished


@pytest.fixture(scope="module")
def of_sentences(language_model, corpus):
    settings = {"model.source": "lm/1", "model.per": "sentence", "model.max_rows": 1000}
    settings |= {"model.size": 64, "train.max_steps": 60}
    return textnets.train("dictionary", corpus, "of-sentences", settings=settings)["model"]


def test_a_dictionary_as_the_model_finds_the_themes_of_classes(of_sentences, corpus, tmp_path):
    result = textnets.themes(of_sentences, corpus, tmp_path, by="label", max_documents=600)
    first = result["themes"][0]
    assert first["confirmed"] and first["effect"] > 0.3
    assert all(review["label"] == first["label"] for review in first["reviews"][:3])
    said = textnets.load(result["model"]).predict(first["reviews"][0]["text"])
    assert first["name"] in said[0]["prediction"]


def test_sentences(of_sentences):
    assert sentences_of("Dr. Smith paid 3.50. It broke!\n* * *\nNever again") == [
        *("Dr. Smith paid 3.50.", "It broke!", "Never again")
    ]
    model, sentences = textnets.load(of_sentences), ["The hose is great.", "I sent it back."]
    assert model.embed(" ".join(sentences))[0] == pytest.approx(
        model.embed(sentences).max(0), abs=1e-5
    )


def test_an_export_for_saelens_computes_the_same_units(of_sentences, tmp_path):
    result_of("models", "export", of_sentences, "--format=saelens", "--out", tmp_path)
    w = safetensors.numpy.load_file(tmp_path / "sae_weights.safetensors")
    metadata = json.loads((tmp_path / "cfg.json").read_text())["metadata"]
    assert metadata["hook_name"] is None  # SAELens cannot run our LSTM.
    site = metadata["textnets_site"]
    before = (textnets.load("lm/1").embed("I love it.", site) - w["b_dec"]) @ w["W_enc"] + w[
        "b_enc"
    ]
    units = textnets.load(of_sentences).embed("I love it.")
    np.testing.assert_allclose(before * (before > w["threshold"]), units, atol=1e-5)
    assert (
        units.any()
        and run("models", "export", "lm", "--format=saelens", "--out", tmp_path / "x").status == 2
    )
