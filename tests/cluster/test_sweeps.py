import pytest
import ray

import textnets
from tests.support import result_of, wait_for
from textnets.registry.store import Store

STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.integration)])
def test_four_trials_with_early_stopping(corpus, workers):
    # With this seed the rates are drawn so that a weak trial follows a strong one.
    settings = {
        "num_samples": 4,
        "model.num_units": 16,
        "train.batch_size": 8,
        "train.max_bytes": 200_000,
    }
    settings |= {"train.seq_length": [16, 32], "train.lr": {"loguniform": [1e-5, 1e-2]}}
    result = textnets.tune(
        "char_lstm", corpus, f"sweep-{workers}", settings=settings, workers=workers
    )
    trials, client = result["trials"], Store.open().client
    assert len(trials) == 4 and {trial["status"] for trial in trials} == {"finished", "stopped"}
    assert result["metrics"]["val_bits_per_byte"] == min(trial["score"] for trial in trials)
    assert textnets.load(f"sweep-{workers}")._settings.train.lr == trials[0]["settings"]["train.lr"]
    for trial in trials:
        run = client.get_run(trial["run_id"])
        assert (run.info.status, run.data.tags["mlflow.parentRunId"]) == (
            STATUSES[trial["status"]],
            result["run_id"],
        )
        if trial["status"] == "finished":
            assert run.data.metrics["bytes_seen"] == pytest.approx(200_000, abs=256)
    assert [file.path for file in client.list_artifacts(result["run_id"], "sweep")] == [
        "sweep/scores.png"
    ]
    assert wait_for(
        lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30
    )


def test_trials_that_diverge_or_run_out_of_memory_do_not_end_the_sweep(corpus):
    settings = {
        "num_samples": 8,
        "train.max_steps": 2,
        "train.seq_length": 8,
        "train.batch_size": 4,
    }
    settings |= {"model.num_units": [8, 10**7], "model.embedding_size": 1, "train.lr": [0.01, 1e38]}
    trials = textnets.tune("char_lstm", corpus, "rough", settings=settings)["trials"]
    for trial in trials:
        sound = list(trial["settings"].values()) == [8, 0.01]
        assert (trial["status"] != "failed") == sound
    errors = " ".join(trial["error"] or "" for trial in trials)
    assert trials[0]["score"] and "diverged" in errors and "Out of memory" in errors


def test_reproduce_runs_the_grid_once(corpus, tmp_path):
    small = [
        "--set=model.blocks=2",
        "--set=model.layers=1",
        "--set=train.batch_size=16",
        "--set=features.max_df=1",
    ]
    command = [
        "reproduce",
        f"amazon={corpus}",
        "--out",
        tmp_path,
        "--budget=64",
        "--test-rows=100",
        *small,
    ]
    result = result_of(*command)
    whole = {
        (c["classifier"], c["features"]): c for c in result["cells"] if c["data_fraction"] == 1
    }
    assert len(whole) == 7 and not any("error" in cell for cell in result["cells"])
    assert whole["naive-bayes", "tfidf"]["accuracy"] > 0.9
    assert whole["densenet", "word2vec"]["examples_seen"] == 64
    assert "| amazon | densenet | word2vec | 0.93 |" in (tmp_path / "table3.md").read_text()
    assert result_of(*command)["cells_run"] == 0
