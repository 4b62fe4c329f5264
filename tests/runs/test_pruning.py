import os
from pathlib import Path

import pytest
from mlflow import MlflowClient

import textnets
from tests.support import result_of
from textnets.errors import RunError
from textnets.io.cache_folders import new_cache_folder
from textnets.io.storage import Location


def make_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


def test_prune_lists_first_and_keeps_what_is_registered_or_resumable(corpus, tmp_path):
    def train(features, **more):
        settings = {"features.max_features": features} | more.pop("settings", {})
        return textnets.train("svm", corpus, "pruned", settings=settings, storage=tmp_path, **more)

    def prune(*options):
        found = result_of("storage", "prune", "--storage", tmp_path, *options)["items"]
        return [item["folder"].split("/")[0] for item in found]

    first, _ = train(8), train(16)
    stray = Path(new_cache_folder(Location.of(tmp_path / "features/key")).path)
    (stray / "features.json").write_text("being written")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    sizes = result_of("storage", "usage", "--storage", tmp_path)["bytes"]
    assert sizes["runs"] + sizes["features"] + sizes["texts"] == sum(
        path.stat().st_size for path in files
    )
    assert prune() == ["runs", "features"] and all(path.exists() for path in files)
    assert prune("--yes") == ["runs", "features"] and prune() == []
    assert textnets.load(first["model"]).predict("still here")[0]["prediction"]
    assert train(16, settings={"train.epochs": 2}, resume=True)["resumed_from_step"] > 0
    make_old(stray)
    assert prune("--finished", "--yes") == ["runs", "features", "features", "texts"]
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_prune_deletes_nothing_of_the_users(corpus, tmp_path):
    for features in (8, 16):
        textnets.train(
            "svm", corpus, "mine", settings={"features.max_features": features}, storage=tmp_path
        )
    names = ("scratch/notes/a.txt", "features/v1/old/index.json", "activations/a/b/c.npy")
    names += ("parents/0123456789abcdef/source/model.json", "runs/mine/0-first/run.json")
    own = [tmp_path / name for name in names] + [min(tmp_path.glob("runs/mine/2*")) / "notes.md"]
    for path in own:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("[]")
    make_old(tmp_path)
    pruned = result_of("storage", "prune", "--storage", tmp_path, "--finished", "--yes")
    assert len(pruned["items"]) == 2 and all(path.exists() for path in own)


def test_prune_keeps_a_run_that_stopped_early_and_was_never_registered(
    corpus, tmp_path, monkeypatch
):
    early = {"train.max_steps": 500, "train.checkpoint_every": 1, "train.patience": 1}
    with monkeypatch.context() as patch, pytest.raises(RunError, match="models register"):
        patch.setattr(
            MlflowClient, "create_model_version", lambda *_, **__: Path("/no/store").read_text()
        )
        textnets.train("svm", corpus, "early", settings=early, storage=tmp_path)
    (stopped,) = tmp_path.glob("runs/early/*")
    textnets.train("svm", corpus, "early", storage=tmp_path)
    make_old(tmp_path)
    assert result_of("storage", "prune", "--storage", tmp_path, "--yes")["items"] == []
    assert result_of("models", "register", stopped)["best_step"] < 500
