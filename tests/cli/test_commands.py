import csv
import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import typer.main
from sklearn import metrics

import textnets
from tests.support import result_of, run, write_jsonl
from textnets.bundle import learned_texts
from textnets.cli import app
from textnets.corpus.copies import find_learned, signatures_of
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.registry.store import Store


def test_help_loads_nothing_heavy():
    script = """
import sys, textnets.cli
try:
    textnets.cli.main(["--help"])
finally:
    assert not {"torch", "ray", "mlflow", "numpy", "pyarrow"} & sys.modules.keys()
"""
    assert b"demo" in subprocess.check_output([sys.executable, "-c", script])


def test_every_command_has_an_example():
    commands = typer.main.get_command(app).commands
    groups = {"models", "storage"}
    names = [*commands.keys() - groups, *(f"{g} {n}" for g in groups for n in commands[g].commands)]
    for name in names:
        assert f"Example: textnets {name}" in run(*name.split(), "--help").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("prepare missing.csv --out {new}", "missing.csv does not exist"),
        (
            "prepare {reviews} --out {new} --text-column body",
            "no column body. Its columns are 0: text",
        ),
        ("prepare {reviews} --out {new} --test-fraction 1", "--test-fraction"),
        ("train char-lstm --data {corpus} --name x --set train.lrr=1", "Did you mean train.lr?"),
        ("train char-lsm --data {corpus} --name x", "Did you mean char-lstm?"),
        ("train char-lstm --data {reviews} --name x", "textnets prepare"),
        ("train char-lstm --data {corpus} --name x --gpus-per-worker 1.5", "cannot be 1.5"),
        ("train char-lstm --data {corpus} --name a/b", "cannot name a model"),
        (
            "train token-densenet --data {corpus} --name x --set features.vectors=x",
            "does not exist",
        ),
        ("predict lm --text hi", "needs a classifier"),
        ("predict topic --text hi", "Did you mean topics?"),
        ("predict topics/99 --text hi", "no version 99"),
        ("predict topics {reviews} --out {reviews}", "is an input"),
        ("predict topics --text hi --out {reviews}", "--overwrite"),
        ("predict topics {reviews} --out {new}.xls", ".parquet"),
        ("generate topics", "needs a language model"),
        ("generate lm --clamp mood=sad", "neither UNIT=VALUE"),
        ("probe lm --data {corpus} --out {new} --concept sentimnt", "Did you mean sentiment?"),
        ("probe lm --data {corpus} --out {new} --concept regex:(", "not a regular expression"),
        ("probe lm --data {corpus} --out {new} --concept pos", ".conllu"),
        ("probe topics --data {corpus} --out {new} --concept regex:a", "single bytes"),
        ("download amazon:Book --out {new}", "Did you mean amazon:Books?"),
    ],
)
def test_a_mistake_gets_one_message(
    command, message, corpus, reviews, language_model, classifier, tmp_path
):
    outcome = run(*command.format(corpus=corpus, reviews=reviews, new=tmp_path / "new").split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and outcome.err.count("Error: ") == 1


def test_evaluate_on_another_corpus(classifier, tmp_path):
    rows = [
        r | {"label": r["label"].replace("Garden", "Yard")} for r in synthetic_reviews(300, seed=7)
    ]
    rows += [row | {"label": "Books"} for row in rows[:40]]
    textnets.prepare(write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "other")
    result = result_of(
        "evaluate", "topics", "--data", tmp_path / "other", "--out", tmp_path / "scores"
    )
    test = list(Corpus.open(tmp_path / "other").records("test"))
    is_copy = find_learned(signatures_of(test), learned_texts(textnets.load("topics")))
    test = [row for row, is_left_out in zip(test, is_copy, strict=True) if not is_left_out]
    assert result["left_out"] == is_copy.sum() <= 1
    true = [record.label for record in test]
    said = [row["prediction"] for row in textnets.load("topics").predict(r.text for r in test)]
    assert (result["rows"], result["unseen_labels"]) == (len(test), ["Yard"])
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(true, said))
    assert result["macro_f1"] == pytest.approx(metrics.f1_score(true, said, average="macro"))
    right = [
        s in {row["label"] for row in rows if row["text"] == r.text}
        for r, s in zip(test, said, strict=True)
    ]
    assert result["any_label_accuracy"] == pytest.approx(np.mean(right))
    assert result["accuracy_interval"][0] < result["accuracy"] < result["accuracy_interval"][1]
    assert (tmp_path / "scores/confusion.png").read_bytes().startswith(b"\x89PNG")
    assert (
        result["accuracy"]
        in Store.open().client.get_run(classifier["run_id"]).data.metrics.values()
    )


def test_evaluate_a_language_model(language_model, corpus):
    result = result_of("evaluate", "lm", "--data", corpus, "--split", "validation")
    assert result["bits_per_byte"] == pytest.approx(
        language_model["metrics"]["val_bits_per_byte"], rel=1e-5
    )


def test_predict_keeps_every_row_and_column(classifier, tmp_path):
    (tmp_path / "in.csv").write_text(
        "id,text,score\n007,=a great hose,9\n2,,8\n3,a,b,c\n4,the plot,7\n"
    )
    result_of("predict", "topics", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--top-k=2")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["id"] for row in rows] == ["007", "2", "3", "4"]
    assert [rows[0][key] for key in ("text", "input_score", "prediction")] == [
        "'=a great hose",
        "9",
        "Garden",
    ]
    assert float(rows[0]["score"]) > float(rows[0]["score_2"])
    assert [(row["prediction"], row["error"]) for row in rows[1:3]] == [
        ("", "line 3: blank text"),
        ("", "line 4: too many fields"),
    ]


@pytest.mark.integration
def test_a_large_input_goes_through_ray_in_order(ray_session, classifier, tmp_path):
    rows = [
        review | {"n": n, "padding": "x" * 5000} for n, review in enumerate(synthetic_reviews(2000))
    ]
    result_of(
        "predict",
        "topics",
        write_jsonl(tmp_path / "a.jsonl", rows),
        "--out",
        tmp_path / "out.parquet",
    )
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["n"].to_pylist() == list(range(2000))
    expected = textnets.load("topics").predict(row["text"] for row in rows)
    assert table["prediction"].to_pylist() == [row["prediction"] for row in expected]


@pytest.mark.integration
def test_probe_then_steer_classify_and_embed(language_model, corpus, reviews, tmp_path):
    concepts = ["--concept=sentiment", '--concept=regex:"[^"]*"', "--max-documents=500"]
    result = result_of(
        "probe", "lm", "--data", corpus, *concepts, "--out", tmp_path / "found", "--register=mood"
    )
    assert json.loads((tmp_path / "found/probe.json").read_text())["concepts"] == result["concepts"]
    sentiment = result["concepts"][0]
    assert sentiment["all_units"]["accuracy"] > 0.75
    findings = {f["concept"]: f for f in result_of("models", "list", "lm")["models"][0]["findings"]}
    assert findings["sentiment"]["units"] == sentiment["units"]
    assert (
        len(Store.open().client.list_artifacts(language_model["run_id"], "probe/version-1/found"))
        == 2
    )

    clamp = result_of("generate", "lm", "--clamp=sentiment=positive")["clamp"]
    assert clamp == {str(sentiment["units"][0]): sentiment["controls"]["steering"]["values"][1]}

    moods = result_of("predict", "mood", reviews)["predictions"]
    right = np.mean([(row["prediction"] == "positive") == (row["rating"] > 3) for row in moods])
    assert right > 0.75 and textnets.load("mood").network.mix != 1  # so it was calibrated
    assert np.mean([row["score"] for row in moods]) == pytest.approx(right, abs=0.1)

    result_of("embed", "lm", reviews, "--out", tmp_path / "units.parquet")
    first = pq.read_table(tmp_path / "units.parquet").to_pylist()[0]
    np.testing.assert_allclose(
        first["embedding"], textnets.load("lm").embed(first["text"])[0], atol=1e-5
    )


def test_probe_a_densenets_channels(classifier, corpus, tmp_path):
    found = textnets.probe("topics", corpus, tmp_path, concepts="label", max_documents=400)[
        "concepts"
    ]
    assert [concept["name"] for concept in found] == [
        f"label:{x}" for x in textnets.load("topics").labels
    ]
    assert {c["feature"] for c in found} == {"pooled_channels"}
    assert {c["verdict"] for c in found} <= {"single unit", "few units"}


def test_doctor(ray_session, monkeypatch):
    assert [check["check"].split()[0] for check in result_of("doctor")["checks"]] == [
        "versions",
        "CPU",
        "registry",
        "GPUs",
        "storage",
        "node",
    ]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    outcome = run("doctor")
    assert outcome.status == 1 and "MLFLOW_TRACKING_URI" in outcome.out


@pytest.mark.parametrize(
    ("option", "message"), [("--gpus-per-worker=4096", "GPU"), ("--workers=999", "Lower --workers")]
)
def test_more_than_this_machine_has_gets_one_message(option, message, ray_session, corpus):
    outcome = run("train", "char-lstm", "--data", corpus, "--name=x", option)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and outcome.err.count("Error: ") == 1
