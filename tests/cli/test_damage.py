"""Damage gives a message, and never a traceback or another result."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.io.test_everyday_exports import FAULTS
from tests.support import run
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.registry.store import sqlite_file, tracking_uri


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5, 0.7])
def test_one_wrong_bit_in_a_shard(corpus, share, tmp_path):
    (shard,) = shutil.copytree(corpus, tmp_path / "copy").glob("train/*")
    content = bytearray(shard.read_bytes())
    content[int(share * len(content))] ^= 1
    shard.write_bytes(content)
    with pytest.raises(UserError, match=f"{shard.name} is missing or damaged"):
        list(Corpus.open(tmp_path / "copy").records("train"))


def test_a_truncated_store(language_model, tmp_path, monkeypatch):
    with closing(sqlite3.connect(sqlite_file(tracking_uri()))) as whole:
        (tmp_path / "mlflow.db").write_bytes(whole.serialize()[:50_000])
    monkeypatch.setenv("TEXTNETS_HOME", str(tmp_path))
    outcome = run("models", "list")
    assert outcome.status == 2 and "mlflow.db" in outcome.err and "Restore a copy" in outcome.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FAULTS / "date.yaml").read_text(), "looks like a date"),
        ("recipe: svm\ntrain.seed: 2024-01-02", "train.seed cannot be"),
        ("recipe: svm\ntrain.seed: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=["no date", "date", "deep"],
)
def test_a_recipe_that_yaml_stumbles_on(corpus, content, message, tmp_path):
    (tmp_path / "a.yaml").write_text(content)
    outcome = run("train", tmp_path / "a.yaml", "--data", corpus, "--name", "never")
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize("encoding", ["base64", "rot13", "idna", "unicode_escape", "undefined"])
def test_a_codec_that_is_no_text_encoding(encoding):
    outcome = run("inspect", FAULTS / "pair.csv", "--encoding", encoding)
    assert outcome.status == 2 and "no encoding called" in outcome.err
