"""The head's MLflow server, as cluster.yaml starts it, with a real Litestream and an S3 server."""

import os
import shutil
import time

import pytest

import textnets
from tests.cluster.local_cluster import BIN, s3_server, s3_uri
from tests.support import ROOT, free_port, result_of, serving, wait_for
from textnets.io.storage import Location

pytestmark = pytest.mark.integration


@pytest.mark.slow
def test_the_registry_outlives_the_head_and_its_disk(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(BIN), f"{ROOT}/.venv/tools/bin", os.environ["PATH"]])
    )
    if not shutil.which("litestream"):
        pytest.skip("needs Litestream; see docs/contributing.md")

    monkeypatch.delenv("AWS_CA_BUNDLE", raising=False)  # Litestream 0.5 stops at it.
    monkeypatch.setenv("MLFLOW_WORKERS", "1")  # Each of the default four takes seconds to start.

    def head(disk):
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", url := f"http://127.0.0.1:{(port := free_port())}"
        )
        script = ROOT / "jobs/mlflow_server.sh"
        return serving(["bash", script, disk, "s3://bucket/storage", str(port)], f"{url}/health")

    with s3_server(monkeypatch) as s3:
        replica = Location.of(s3_uri(s3, "storage/mlflow-database"))
        with head(tmp_path / "first"):
            textnets.train("naive-bayes", corpus, "kept")
            result_of("models", "promote", "kept/1", "--alias=live")
            listed, changed = (
                result_of("models", "list"),
                (tmp_path / "first/mlflow.db-wal").stat().st_mtime,
            )
            answers = textnets.load("kept@live").predict("The battery is great.")
            wait_for(lambda: time.time() > changed + 3 and replica.files(), 60)
        shutil.rmtree(tmp_path / "first")  # Its processes were killed, with no time to save.
        with head(tmp_path / "second"):
            assert result_of("models", "list")["models"] == listed["models"] != []
            assert textnets.load("kept@live").predict("The battery is great.") == answers
