"""Jobs on a two-node Ray cluster with S3 and an MLflow server, all on 127.0.0.1."""

import json
import os
import sys
from functools import partial

import pytest

import textnets
from tests.cluster.local_cluster import local_cluster, log_of
from tests.support import (
    TRIAL_PROCESS,
    as_options,
    descendants,
    free_port,
    kill_tree,
    wait_for,
)
from tests.warm_workers import warm_workers
from textnets.io.storage import Location

pytestmark = [pytest.mark.integration, pytest.mark.slow, pytest.mark.timeout(2400)]
TINY = {"model.num_units": 16, "train.batch_size": 8, "train.seq_length": 32, "train.lr": 0.01}
# Ray would take 15 s to miss a node, and then wait 60 s for a group of the old size.
QUICK_TO_NOTICE = {
    "RAY_health_check_period_ms": "1000",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "10",
}
# As ray.cluster_utils adds a node. `ray start --address` refuses while Ray is bound to 127.0.0.1.
# It needs a folder of its own, or it would unpack each job's files over those of the head.
SECOND_NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
node = Node(RayParams(gcs_address=sys.argv[1], dashboard_agent_listen_port=int(sys.argv[2]),
                      temp_dir=sys.argv[3], num_cpus=1, object_store_memory=200_000_000,
                      min_worker_port=0, max_worker_port=0, include_log_monitor=False))
print("Ray runtime started")
signal.pause()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        # One CPU each, so that two workers must use both nodes.
        start_head = partial(cluster.start_head, "--num-cpus=1", **QUICK_TO_NOTICE)
        cluster.head = cluster.stack.enter_context(warm_workers(start_head))
        own = f"{os.environ['RAY_TMPDIR']}/2"
        command = sys.executable, "-c", SECOND_NODE, cluster.address, str(free_port()), own
        cluster.second = cluster.start_node(*command)
        yield cluster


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


@pytest.fixture(scope="module")
def data(cluster, raw):
    log_of(cluster.submit("prepare", raw, "--out", cluster.uri("corpus")))
    return cluster.uri("corpus")


def test_a_sweep_survives_the_loss_of_a_node(cluster, data):
    settings = TINY | {"num_samples": 1, "train.max_steps": 400, "train.checkpoint_every": 50}
    arguments = ["--data", data, "--name=lm", "--workers=1:2", *as_options(settings)]
    job = cluster.submit("tune", "char_lstm", *arguments)

    runs = Location.of(cluster.uri("storage/runs/lm"))
    wait_for(lambda: any(f.name.startswith("step-") for f in runs.files()) or job.poll(), 600)
    assert descendants("ray::RayTrainW", cluster.second.pid), job.poll() and log_of(job)
    assert descendants(TRIAL_PROCESS, cluster.head.pid)
    kill_tree(cluster.second)

    assert "Traceback" not in log_of(job)
    assert textnets.load("lm").info["step"] == 400


def test_every_other_job_runs(cluster, raw, data):
    log_of(cluster.submit("train", "svm", "--data", data, "--name=svm"))
    log_of(
        cluster.submit(
            "probe", "lm", "--data", data, "--out", cluster.uri("found"), "--max-documents=50"
        )
    )
    log_of(cluster.submit("predict", "svm", raw, "--out", cluster.uri("said.jsonl")))
    said = list(map(json.loads, Location.of(cluster.uri("said.jsonl")).read_bytes().splitlines()))
    assert len(said) == 1200 and sum(row["prediction"] == row["label"] for row in said) > 900
    assert (
        len(Location.of(cluster.uri("found/probe.json")).read_json()["atlas"]["first_units"]) == 8
    )
