import shutil

import pytest

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import empty_database
from textnets.bundle import learned_texts
from textnets.registry.store import Store


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def trained(tmp_path, monkeypatch):
    """Returns a function that trains `kettle` in the home tmp_path/'old home'."""
    empty_database(tmp_path / "old home/mlflow.db")
    monkeypatch.setenv("TEXTNETS_HOME", str(tmp_path / "old home"))
    corpus = textnets.prepare(FAULTS / "labelled.csv", tmp_path / "corpus")["corpus"]
    return lambda **options: textnets.train("svm", corpus, "kettle", **options)


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_a_home_works_in_its_new_place_and_leaves_the_old(relocate, trained, tmp_path, monkeypatch):
    first, old, new = trained(), tmp_path / "old home", tmp_path / "new home é"
    relocate(old, new)
    before = contents(old)
    monkeypatch.setenv("TEXTNETS_HOME", str(new))
    (row,) = textnets.predict("kettle", texts="The kettle leaks.")["predictions"]
    assert row["prediction"] == "unhappy"
    assert not learned_texts(textnets.load("kettle")).unknown
    textnets.evaluate("kettle", tmp_path / "corpus", out=tmp_path / "scores")
    logged = Store.open().client.list_artifacts(first["run_id"])
    assert any(not file.path.startswith("model-") for file in logged)
    assert trained(resume=True)["model"] == first["model"]
    assert textnets.load(trained()["model"]).predict("The kettle leaks.")
    assert contents(old) == before and old.exists() == (relocate is shutil.copytree)


def test_files_that_the_user_put_elsewhere_are_still_sought_there(trained, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TEXTNETS_ARTIFACTS", str(tmp_path / "disk/artifacts"))
        trained()
    monkeypatch.setenv("TEXTNETS_HOME", str(shutil.move(tmp_path / "old home", tmp_path / "new")))
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(textnets.UserError, match=r"disk/artifacts\S+ has been moved, move it back"):
        textnets.load("kettle")
    (tmp_path / "unmounted").rename(tmp_path / "disk")
    assert textnets.load("kettle").labels
