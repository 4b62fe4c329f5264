import os
from pathlib import Path

import pytest
from mlflow import MlflowClient

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import SMALL_DICTIONARY, SMALL_LM, result_of, train_until
from textnets.config.recipes import recipe_names
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import RunError
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location, new_cache_folder
from textnets.runs.folder import RunFolder
from textnets.runs.workspace import RunRequest, resolve_request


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


def train_every_kind(corpus, storage):
    encoder = f"hf:{FAULTS / 'st_dense'}"
    small = {
        "char-lstm": SMALL_LM,
        "char-mlstm": SMALL_LM,
        "densenet": {"model.blocks": 1, "model.layers": 1},
        "dictionary": {"model.source": encoder, "model.per": "document"},
        "token-densenet": {"features.encoder": encoder, "train.folds": 2},
    }
    runs = [(kind, small.get(kind, {}), {}) for kind in {x.name for x in recipe_names().values()}]
    runs = [
        *sorted(runs),
        ("char-lstm", {}, {"from_model": "any-char-lstm", "watch": "sentiment"}),
        ("char-lstm", SMALL_LM, {"supervise": "sentiment"}),
        ("dictionary", SMALL_DICTIONARY | {"model.source": "any-char-lstm"}, {}),
        ("dictionary", {"model.source": encoder, "model.per": "sentence"}, {}),
        ("dictionary", {"model.source": encoder, "model.per": "document", "model.active": 2}, {}),
    ]
    for kind, settings, options in runs:
        settings = settings | {"train.max_steps": 2}
        textnets.train(kind, corpus, f"any-{kind}", settings=settings, storage=storage, **options)


def test_all_that_any_kind_of_run_wrote_can_be_freed_but_for_a_users_file(tmp_path, monkeypatch):
    def prune():
        result_of("storage", "prune", "--storage", storage, "--finished", "--yes")
        return {path for path in storage.rglob("*") if path.is_file()}

    monkeypatch.setattr("textnets.training.tasks.dictionary_size.MOST_STEPS", 2)
    reviews, storage = list(synthetic_reviews(700)), tmp_path / "storage"
    table = {name: [review[name] for review in reviews] for name in reviews[0]}
    train_every_kind(textnets.prepare(table, tmp_path / "corpus")["corpus"], storage)
    assert len({path.name for path in storage.glob("activations/*/*/size-*")}) == 2
    depths = {
        "runs": "*/*",
        "features": "*/*",
        "activations": "*/*",
        "texts": "*/*",
        "teachers": "*/*",
        "parents": "*",
    }
    assert {path.name for path in storage.iterdir()} == {*depths}
    notes = [
        folder / "size-notes.json"
        for kind, depth in depths.items()
        for folder in (storage / kind).glob(depth)
    ]
    for note in notes:
        note.write_text("mine")
    make_old(storage)
    files = {path for path in storage.rglob("*") if path.is_file()}
    assert prune() == files
    for note in notes:
        note.unlink()
    make_old(storage)
    assert prune() == set()


def test_a_cell_of_the_thesis_can_be_freed_once_it_has_trained(corpus, tmp_path):
    def kept():
        make_old(tmp_path)
        result_of("storage", "prune", "--storage", tmp_path, "--finished", "--yes")
        return any(path.is_file() for path in tmp_path.rglob("*"))

    space, storage = Space.of_recipe("svm", {"train.max_steps": 8}), Location.of(tmp_path)
    request = RunRequest("cell", "cells", space, Corpus.open(corpus), storage)
    with resolve_request(request, None) as workspace:
        job = workspace.job(workspace.space.settings(), map_here)
        run = workspace.run_of(job, RunFolder(storage / "runs/cells/key"))
    train_until(run, 4)
    assert kept()
    train_until(run)
    assert not kept()
