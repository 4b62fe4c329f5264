import csv
import errno
import logging
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import textnets
from tests.support import empty_database, result_of, run
from textnets import process_settings
from textnets.io.storage import home
from textnets.registry.store import Store


def test_models_go_to_the_registry_that_is_named(classifier, corpus, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_REGISTRY_URI", f"sqlite:///{empty_database(tmp_path / 'r.db')}")
        textnets.train("svm", corpus, "elsewhere")
        assert [row["name"] for row in result_of("models", "list")["models"]] == ["elsewhere"]
        assert textnets.load("elsewhere").predict("A pan.")[0]["prediction"] == "Kitchen"
    assert "elsewhere" not in {row["name"] for row in result_of("models", "list")["models"]}


def test_model_files_go_where_they_are_told(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTNETS_ARTIFACTS", str(tmp_path))
    textnets.train("svm", corpus, "placed")
    assert list(tmp_path.rglob("weights.safetensors"))
    monkeypatch.delenv("TEXTNETS_ARTIFACTS")
    store = Store.open()
    assert store.local_artifact_folder("placed").path == str(tmp_path)
    assert store.local_artifact_folder("not-yet").path == str(home() / "artifacts")


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "mssql+pymssql://me:secret@127.0.0.1:9/mlflow")
    outcome = run("models", "list")
    assert outcome.status == 2 and "driver pymssql" in outcome.err and "secret" not in outcome.err


class WithoutAliases(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = "alias" not in self.path
        self.send_response(200 if is_known else 404)
        self.end_headers()
        self.wfile.write(b"{}" if is_known else b'{"error_code": "ENDPOINT_NOT_FOUND"}')

    def log_message(self, *_):
        pass


def test_a_registry_without_aliases_is_refused_before_training(corpus, tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), WithoutAliases) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(textnets.UserError, match="aliases"):
            textnets.train("svm", corpus, "never", storage=tmp_path)
        server.shutdown()
    assert not list(tmp_path.iterdir())


def test_the_host_programs_settings_are_left_alone(corpus, tmp_path, monkeypatch):
    def settings():
        levels = [logging.getLogger(name).level for name in ("mlflow", "alembic", "urllib3")]
        return dict(os.environ), levels, csv.field_size_limit()

    monkeypatch.setattr(
        process_settings.ctypes,
        "CDLL",
        lambda name, load=process_settings.ctypes.CDLL: load(name or pytest.fail("mallopt")),
    )
    (tmp_path / "a.csv").write_text(f'text\n"{"a, " * 100_000}"\n')
    textnets.train("svm", corpus, "polite")  # Importing MLflow and torch may set their own.
    before = settings()
    textnets.train("svm", corpus, "polite")
    assert textnets.predict("polite", tmp_path / "a.csv")["rows"] == 1
    assert settings() == before and before[2] == 131072
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ


@pytest.mark.parametrize("command", ["predict topics --text a", "prepare {reviews} --out {new}"])
def test_a_full_temporary_folder_is_named(command, classifier, reviews, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(shutil, "copytree", full)
    monkeypatch.setattr(shutil, "copy2", full)
    monkeypatch.setattr("textnets.corpus.preparing._Survey.add", full)
    outcome = run(*command.format(reviews=reviews, new=tmp_path).split())
    assert outcome.status == 1 and "set TMPDIR" in outcome.err
