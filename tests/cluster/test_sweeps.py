import re

import optuna
import pandas as pd
import pytest
import ray

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import SMALL_LM, fits_both_widths, run, wait_for
from textnets.config.recipes import load_settings
from textnets.io.storage import storage_root
from textnets.registry.store import Store
from textnets.registry.versions import model_names
from textnets.runs.folder import RunFolder
from textnets.runs.pruning import survey

STATUSES = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("ray_session")]


def enqueue(monkeypatch, draws):
    """Makes Optuna begin with these values, so that no test depends on what a seed draws."""
    create = optuna.create_study

    def created(**options):
        study = create(**options)
        for drawn in draws:
            study.enqueue_trial(drawn)
        return study

    monkeypatch.setattr(optuna, "create_study", created)


@pytest.mark.parametrize("workers", [1, 2])
def test_four_trials_with_early_stopping(corpus, workers, monkeypatch):
    # Each rate is far worse than the one before, so the last trial is behind at the first rung.
    enqueue(monkeypatch, [{"train.lr": rate} for rate in (1e-2, 1e-3, 1e-4, 1e-5)])
    settings = {
        "num_samples": 4,
        "model.num_units": 16,
        "train.batch_size": 8,
        "train.max_bytes": 50_000,
    }
    settings |= {"train.seq_length": [16, 32], "train.lr": {"loguniform": [1e-5, 1e-2]}}
    result = textnets.tune(
        "char_lstm", corpus, f"sweep-{workers}", settings=settings, workers=workers
    )
    trials, client = result["trials"], Store.open().client
    assert len(trials) == 4 and {trial["status"] for trial in trials} == {"finished", "stopped"}
    assert result["metrics"]["val_bits_per_byte"] == min(trial["score"] for trial in trials)
    assert textnets.load(f"sweep-{workers}").settings.train.lr == trials[0]["settings"]["train.lr"]
    for trial in trials:
        logged = client.get_run(trial["run_id"])
        assert (logged.info.status, logged.data.tags["mlflow.parentRunId"]) == (
            STATUSES[trial["status"]],
            result["run_id"],
        )
        assert logged.data.tags["workers"] == str(workers)
        if trial["status"] == "finished":
            assert logged.data.metrics["bytes_seen"] == pytest.approx(50_000, abs=256)
    assert [file.path for file in client.list_artifacts(result["run_id"], "sweep")] == [
        "sweep/scores.png"
    ]
    assert wait_for(
        lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30
    )


def test_each_choice_is_tried_once_and_the_winner_can_be_trained(tmp_path, page):
    corpus, out = (
        textnets.prepare(FAULTS / "parent.csv", tmp_path / "c")["corpus"],
        tmp_path / "out",
    )
    shown = run("tune", FAULTS / "space.yaml", "--data", corpus, "--name=once", "--out", out).out
    trials = pd.read_csv(out / "trials.csv").sort_values("trial")
    assert sorted(trials["model.alpha"]) == [1e-5, 1e-4, 1e-3, 1e-2]
    assert trials["model.alpha"].iloc[0] == load_settings("svm").model.alpha
    assert shown.splitlines()[-1] == f"  textnets train {out}/best.yaml --data {corpus} --name once"
    assert load_settings(out / "best.yaml").model == textnets.load("once").settings.model
    page.goto(f"file://{out}/report.html")
    assert page.locator("#trials tbody tr").count() == 4 and fits_both_widths(page)


def test_a_dry_run_plans_and_registers_nothing(corpus):
    options = {"settings": {"model.num_units": 16}, "time": "10m", "dry_run": True}
    for plan in (
        textnets.train("char-lstm", corpus, "dry", **options),
        textnets.tune("char_lstm", corpus, "dry", **options),
    ):
        assert 0 < plan["seconds"] == sum(stage["seconds"] for stage in plan["stages"]) <= 600
        assert "far too little" in plan["warnings"][0]
    assert not (storage_root(None) / "runs/dry").is_folder() and "dry" not in model_names(
        Store.open()
    )


def test_trials_that_diverge_or_run_out_of_memory_do_not_end_the_sweep(corpus, monkeypatch):
    kinds = (8, 1e38), (10**7, 0.01), (8, 0.01)
    enqueue(monkeypatch, [{"model.num_units": units, "train.lr": lr} for units, lr in kinds])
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


def test_a_failed_trial_is_still_failed_when_the_sweep_is_resumed(corpus, monkeypatch):
    def sweep(samples):
        settings = SMALL_LM | {"train.max_steps": 8, "num_samples": samples}
        return textnets.tune("char_lstm", corpus, "replayed", settings=settings, resume=True)

    sweep(1)
    (trial,) = RunFolder.latest(storage_root(None), "replayed", "sweep").trials()
    trial.update(status="failed", error="It diverged after its checkpoints.")
    studies, create = [], optuna.create_study
    monkeypatch.setattr(
        optuna, "create_study", lambda **o: studies.append(create(**o)) or studies[0]
    )
    assert [trial["status"] for trial in sweep(2)["trials"]][-1] == "failed"
    assert [trial.state.name for trial in studies[0].trials] == ["FAIL", "COMPLETE"]


def test_a_sweep_for_the_best_unit_from_a_parent(corpus, language_model):
    settings = {"num_samples": 2, "train.max_bytes": 40_000}
    result = textnets.tune("sentiment_unit", corpus, "unit", settings=settings, from_model="lm/1")
    assert all(
        [*trial["settings"]] == ["train.seq_length", "train.lr"] for trial in result["trials"]
    )
    best = max(trial["score"] for trial in result["trials"])
    assert result["metrics"]["sentiment/best_unit_mcc"] == best
    assert textnets.load("unit").info["parent"] == "models:/lm/1"


def test_a_sweep_without_time_registers_nothing_and_its_remedy_works(corpus, tmp_path):
    settings = SMALL_LM | {"train.max_steps": 60, "num_samples": 2}
    options = {"settings": settings, "resume": True, "out": tmp_path / "out"}
    with pytest.raises(textnets.UserError, match="too little time") as refusal:
        textnets.tune("char_lstm", corpus, "hurried", time=0.001, **options)
    assert "hurried" not in model_names(Store.open())
    advised = re.search(r"--time (\w+)", str(refusal.value))[1]
    result = textnets.tune("char_lstm", corpus, "hurried", time=advised, **options)
    assert result["champion"] and result["trials"][0]["steps"] >= 20

    settings["train.seed"] = 5
    with pytest.raises(textnets.UserError, match="drop --resume, and choose another --out"):
        textnets.tune("char_lstm", corpus, "hurried", settings=settings, resume=True)
    afresh = textnets.tune("char_lstm", corpus, "hurried", settings=settings, out=tmp_path / "new")
    assert afresh["model"] == "models:/hurried/2"
    assert all(item.kept_because is None for item in sweeps_of("hurried")[:2])


def sweeps_of(name):
    """As `storage prune --finished` sees them, from the latest."""
    items = survey(storage_root(None), finished=True)
    return [item for item in items if item.folder.parent.name == name]
