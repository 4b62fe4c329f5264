"""Small jobs run in this process, and give what Ray would give."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import textnets
from tests.support import (
    CPU_LSTM,
    SMALL_CLASSIFIER,
    SMALL_LM,
    as_options,
    run,
    same_weights,
    tagged_texts,
    write_jsonl,
)
from textnets.cluster.launch import Here
from textnets.registry.store import Store
from textnets.runs.workers import WorkerSpec

FEW_STEPS = SMALL_LM | {"train.max_steps": 4}


@pytest.mark.integration
def test_small_jobs_do_not_even_import_ray(reviews, tmp_path):
    script = f"""
import os, sys, textnets, textnets.registry.finishing
assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ
textnets.prepare({str(reviews)!r}, "corpus")
textnets.train("char-lstm", "corpus", "small", settings={FEW_STEPS!r})
textnets.probe("small", "corpus", "found", max_documents=20)
assert "ray" not in sys.modules
"""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_HTTP")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "found/report.html").is_file()


def test_a_run_says_and_records_what_it_runs_on_and_leaves_the_process_as_it_was(corpus):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    options = ["--name=said", "--gpus-per-worker=0", *as_options(FEW_STEPS)]
    outcome = run("train", "char-lstm", "--data", corpus, *options)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert outcome.err.splitlines()[1] == (
        "said runs on workers: 1, nodes: 1, device: cpu, precision: float32, "
        f"kernel path: {CPU_LSTM}."
    )
    store = Store.open()
    (found,) = store.client.search_runs([store.experiment("said")])
    expected = {"workers": "1", "nodes": "1", "device": "cpu", "precision": "float32"}
    assert found.data.tags.items() >= (expected | {"kernel_path": CPU_LSTM}).items()


def test_speed_is_measured_with_the_workers_threads(two_threads):
    here = Here(WorkerSpec(1, 1, cpus=8, gpus=0, most_threads=3))
    assert here.on_one_worker(lambda _: torch.get_num_threads()) == 3
    assert torch.get_num_threads() == 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_wanted_gpu_is_never_swapped_for_a_cpu(
    corpus, reviews, classifier, language_model, monkeypatch, tmp_path
):
    monkeypatch.setenv("TEXTNETS_GPUS_PER_WORKER", "1")
    for command in (
        ["train", "char-lstm", "--data", corpus, "--name=x"],
        ["embed", "lm", reviews, "--out", tmp_path / "units.parquet"],
    ):
        outcome = run(*command)
        assert outcome.status == 2 and "A GPU is wanted" in outcome.err
    assert run("predict", "topics", reviews).status == 0  # n-grams gain nothing from one


def test_the_corpus_is_the_same_through_ray(ray_session, corpus, reviews, tmp_path):
    textnets.prepare(reviews, tmp_path)
    assert (tmp_path / "manifest.json").read_text() == Path(corpus, "manifest.json").read_text()


@pytest.mark.integration
@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU adds in no fixed order")
@pytest.mark.parametrize(
    ("kind", "name", "settings"),
    [("char-lstm", "lm", SMALL_LM), ("token-densenet", "topics", SMALL_CLASSIFIER)],
)
def test_the_weights_are_the_same_through_ray(kind, name, settings, ray_session, corpus, tmp_path):
    textnets.train(kind, corpus, f"{name}-on-ray", settings=settings, storage=tmp_path)
    assert list(tmp_path.glob("runs/*/*/ray-*")), "Ray Train left no folder"
    assert same_weights(textnets.load(f"{name}-on-ray"), textnets.load(name))


@pytest.mark.integration
def test_two_workers_train_a_classifier(ray_session, corpus):
    result = textnets.train("token-densenet", corpus, "two", settings=SMALL_CLASSIFIER, workers=2)
    assert result["metrics"]["val_accuracy"] > 0.9
    assert Store.open().client.get_run(result["run_id"]).data.tags["workers"] == "2"


@pytest.mark.integration
def test_a_probe_runs_through_ray(ray_session, corpus, tmp_path):
    found = textnets.probe("topics", corpus, tmp_path, concepts="label", max_documents=400)
    assert len(found["concepts"]) == 4
    assert {concept["verdict"] for concept in found["concepts"]} <= {"single unit", "few units"}


@pytest.mark.integration
def test_few_sets_of_labels_are_prepared_encoded_and_swept_on_ray(ray_session, tmp_path):
    table = tagged_texts(120)
    rows = [{"text": t, "labels": x} for t, x in zip(*table.values(), strict=True)]
    file = write_jsonl(tmp_path / "a.jsonl", [*rows, rows[0] | {"labels": ["metal"]}])
    on_ray = textnets.prepare(file, tmp_path / "c", multi_label=True)
    here = textnets.prepare(pd.read_json(file, lines=True), tmp_path / "d", multi_label=True)
    assert on_ray["fingerprint"] == here["fingerprint"]
    settings = SMALL_CLASSIFIER | {"num_samples": 1, "features.encoder": "lm", "train.folds": 3}
    result = textnets.tune("token_densenet", on_ray["corpus"], "sets", settings=settings, workers=2)
    assert result["metrics"]["val_micro_f1"] > 0.9 and result["metrics"]["val_folds"] == 3
    assert textnets.evaluate("sets", file)["micro_f1"] > 0.9
