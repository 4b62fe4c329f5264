"""Jobs on a two-node Ray cluster with S3 and an MLflow server, all on 127.0.0.1."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

import textnets
from tests.support import (
    ROOT,
    TRIAL_PROCESS,
    as_options,
    descendants,
    free_port,
    kill_tree,
    mlflow_server,
    result_of,
    serving,
    wait_for,
)
from textnets.io.storage import Location

pytestmark = [pytest.mark.integration, pytest.mark.timeout(1500)]
BIN = Path(sys.executable).parent
TINY = {"model.num_units": 16, "train.batch_size": 8, "train.seq_length": 32, "train.lr": 0.01}
# As ray.cluster_utils adds a node. `ray start --address` refuses while Ray is bound to 127.0.0.1.
# It needs a folder of its own, or it would unpack each job's files over those of the head.
SECOND_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
node = Node(RayParams(gcs_address=sys.argv[1], dashboard_agent_listen_port=int(sys.argv[2]),
                      temp_dir=sys.argv[3], num_cpus=1, object_store_memory=200_000_000,
                      min_worker_port=0, max_worker_port=0))
print("Ray runtime started")
signal.pause()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    s3, tracking, gcs, dashboard = (free_port() for _ in range(4))
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{tracking}",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_TMPDIR": stack.enter_context(
                tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
            ),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }.items():
            patch.setenv(name, value)

        def uri(path):
            return (
                f"s3://bucket/{path}?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{s3}"
            )

        patch.setenv("TEXTNETS_STORAGE", uri("storage"))
        stack.enter_context(
            serving(
                [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(s3)], f"http://127.0.0.1:{s3}"
            )
        )
        requests.put(f"http://127.0.0.1:{s3}/bucket").raise_for_status()
        stack.enter_context(mlflow_server(folder, tracking))

        def node(*command):
            log = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder))
            process = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | {"PYTHONUNBUFFERED": "1"}
            )
            stack.callback(kill_tree, process)
            wait_for(
                lambda: b"Ray runtime started" in Path(log.name).read_bytes() or process.poll()
            )
            assert process.poll() is None, Path(log.name).read_text()
            return process

        def submit(script, *arguments):
            command = [BIN / "ray", "job", "submit", "--address", f"http://127.0.0.1:{dashboard}"]
            command += ["--runtime-env", "jobs/runtime_env.yaml", "--working-dir", ".", "--"]
            command += ["python", *([f"jobs/{script}.py"] if script else []), *map(str, arguments)]
            return subprocess.Popen(
                command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )

        # One CPU each, so that two workers must use both nodes.
        options = [
            "--head",
            "--block",
            "--disable-usage-stats",
            "--num-cpus=1",
            "--object-store-memory=200000000",
        ]
        ports = {
            "": gcs,
            "dashboard-": dashboard,
            "ray-client-server-": free_port(),
            "dashboard-agent-listen-": free_port(),
        }
        options += [f"--{name}port={port}" for name, port in ports.items()]
        head = node(BIN / "ray", "start", *options)
        own = f"{os.environ['RAY_TMPDIR']}/2"
        second = node(sys.executable, "-c", SECOND_NODE, f"127.0.0.1:{gcs}", str(free_port()), own)
        yield SimpleNamespace(uri=uri, submit=submit, head=head, second=second, folder=folder)


def log_of(job, succeeds=True):
    log = job.communicate(timeout=1200)[0]
    assert (job.returncode == 0) == succeeds, log
    return log


@pytest.fixture(scope="module")
def raw(cluster, reviews):
    Location.of(cluster.uri("raw/reviews.jsonl")).write_bytes(reviews.read_bytes())
    return cluster.uri("raw")


def test_what_would_lose_work_is_refused(cluster, raw):
    log = log_of(cluster.submit("prepare", raw, "--out", "corpus"), succeeds=False)
    assert "inside the job's working folder" in log
    log = log_of(cluster.submit("prepare", raw, "--out", cluster.folder / "corpus"), succeeds=False)
    assert "on one node's disk" in log


def test_doctor_reaches_storage_from_every_node(cluster):
    log = log_of(cluster.submit(None, "-m", "textnets", "doctor"))
    assert log.count("reads and writes the storage") == 2


def test_the_pipeline_survives_the_loss_of_a_node(cluster, raw, tmp_path):
    settings = TINY | {"num_samples": 1, "train.max_steps": 400, "train.checkpoint_every": 50}
    settings |= {
        "model.blocks": 1,
        "model.layers": 1,
        "model.growth_rate": 4,
        "features.max_features": 32,
    }
    arguments = [
        raw,
        "--out",
        cluster.uri("out"),
        "--name=all",
        "--workers=1:2",
        *as_options(settings),
    ]
    job = cluster.submit("pipeline", *arguments)

    runs = Location.of(cluster.uri("storage/runs/all-lm"))
    wait_for(lambda: any(f.name.startswith("step-") for f in runs.files()) or job.poll(), 600)
    assert descendants("ray::RayTrainW", cluster.second.pid), job.poll() and log_of(job)
    assert descendants(TRIAL_PROCESS, cluster.head.pid)
    kill_tree(cluster.second)

    assert "Traceback" not in log_of(job)
    champions = {
        row["name"]: row
        for row in result_of("models", "list")["models"]
        if row["aliases"] == ["champion"]
    }
    assert champions.keys() == {"all-lm", "all-classifier"}
    assert champions["all-lm"]["findings"][0]["concept"] == "sentiment"
    assert textnets.load("all-lm").info["step"] == 400
    assert b"<html" in Location.of(cluster.uri("out/probe/report.html")).read_bytes()

    again = log_of(cluster.submit("pipeline", *arguments))
    assert "already prepared" in again and "already probed" in again
    assert len(result_of("models", "list")["models"]) == 2


def test_every_other_job_runs(cluster, raw):
    data, small = cluster.uri("corpus"), as_options(TINY | {"train.max_steps": 8})
    log_of(cluster.submit("prepare", raw, "--out", data))
    log_of(cluster.submit("train", "svm", "--data", data, "--name=svm"))
    log_of(
        cluster.submit(
            "tune", "char_lstm", "--data", data, "--name=lm", "--set=num_samples=1", *small
        )
    )
    log_of(
        cluster.submit(
            "probe", "lm", "--data", data, "--out", cluster.uri("found"), "--max-documents=50"
        )
    )
    log_of(cluster.submit("predict", "svm", raw, "--out", cluster.uri("said.jsonl")))
    said = list(map(json.loads, Location.of(cluster.uri("said.jsonl")).read_bytes().splitlines()))
    assert len(said) == 1200 and sum(row["prediction"] == row["label"] for row in said) > 900
    assert len(Location.of(cluster.uri("found/probe.json")).read_json()["structured_units"]) == 8
