"""Ray's real autoscaler, whose fake provider starts each node as processes on this machine.

Those nodes claim GPUs that they lack, so a GPU job ends where torch would begin to use one.
"""

import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest
import requests
import torch
import yaml

from tests.cluster.local_cluster import local_cluster, log_of
from tests.support import CPU_DENSENET, CPU_LSTM, ROOT, as_options, result_of, wait_for
from tests.warm_workers import warm_workers
from textnets.io.storage import Location
from textnets.registry.store import Store
from textnets.runs.workers import GPU_NODE_LABEL

pytestmark = [pytest.mark.integration, pytest.mark.timeout(2400)]
README_PORT = 8265
MEMORY = {"object_store_memory": 200_000_000}
STEPS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)
# Demand beyond the CPU nodes would rent the GPU node, but for its label.
WORKER_TYPES = {"cpu": ({"CPU": 1}, 3), "gpu": ({"CPU": 2, "GPU": 2}, 1)}


@contextmanager
def autoscaling_cluster(folder, worker_types):
    """The head has no CPU to offer, so all work needs nodes that the autoscaler adds."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID as HEAD

    try:  # or the README's line would go to whatever cluster is behind that port
        socket.create_server(("127.0.0.1", README_PORT)).close()
    except OSError:
        pytest.skip(f"port {README_PORT} is in use")
    with local_cluster(folder, README_PORT) as cluster:
        types = {"ray.head.default": ({"CPU": 0}, 0)} | worker_types
        config = {
            "cluster_name": "fake",
            "max_workers": sum(most for _, most in types.values()),
            "idle_timeout_minutes": 60,
            "provider": {
                "type": "external",
                "module": "tests.cluster.node_provider.NodesOnThisMachine",
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
                "launch_multiple": True,
                "head_node_id": HEAD,
                "gcs_address": cluster.address,
            },
            "head_node_type": "ray.head.default",
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            "upscaling_speed": 1.0,
            **{f"{step}_commands": [] for step in STEPS},
            "available_node_types": {
                name: {"resources": resources | MEMORY, "node_config": {}, "max_workers": most}
                | {"labels": {GPU_NODE_LABEL: "true"} if "GPU" in resources else {}}
                for name, (resources, most) in types.items()
            },
        }
        (folder / "cluster.yaml").write_text(yaml.safe_dump(config))
        start_head = partial(
            cluster.start_head,
            "--num-cpus=0",
            "--num-gpus=0",
            f"--autoscaling-config={folder}/cluster.yaml",
            PYTHONPATH=os.pathsep.join([str(ROOT), os.environ["PYTHONPATH"]]),
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            RAY_CLOUD_INSTANCE_ID=HEAD,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD,
        )
        head = cluster.stack.enter_context(warm_workers(start_head))
        # Or a config that the autoscaler refuses would leave every test waiting for the head.
        log = Path(os.environ["RAY_TMPDIR"], "ray/session_latest/logs/monitor.log")
        wait_for(lambda: head.poll() or (log.is_file() and "RAY_RUNNING" in log.read_text()), 60)
        assert head.poll() is None, log.read_text()
        yield cluster


def submit_readmes_line(cluster, *more):
    """As written, but for the bucket's name, and with `more` at its end."""
    line = re.search(r"^ray job submit (.*\\\n)*.*", (ROOT / "README.md").read_text(), re.M)[0]
    return cluster.run(["bash", "-c", f"{line.replace('MY-BUCKET', 'bucket')} {shlex.join(more)}"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, reviews, corpus):
    with autoscaling_cluster(tmp_path_factory.mktemp("cluster"), WORKER_TYPES) as cluster:
        Location.of(cluster.uri("raw/reviews.jsonl")).write_bytes(reviews.read_bytes())
        for file in (local := Location.of(corpus)).files():
            copy = Location.of(cluster.uri("corpus")) / file.relative_to(local)
            copy.write_bytes(file.read_bytes())
        yield cluster


def nodes(resource):
    answer = requests.get(
        f"http://127.0.0.1:{README_PORT}/api/v0/nodes",
        headers={"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"},
    ).json()["data"]["result"]["result"]
    return sum(n["state"] == "ALIVE" and resource in n["resources_total"] for n in answer)


def joined(cluster, *arguments, **environment):
    """A command from a shell, which has none of the variables that the head was started with."""
    return subprocess.run(
        [sys.executable, "-m", "textnets", *map(str, arguments)],
        env=os.environ | {"RAY_ADDRESS": cluster.address} | environment,
        capture_output=True,
        text=True,
    )


def train(cluster, *options, **environment):
    command = ["train", "char-lstm", "--data", cluster.uri("corpus"), "--name=lm", *options]
    return joined(cluster, *command, **environment)


# These go in order, since each finds the nodes that the ones before it left.
def test_one_nodes_disk_and_sqlite_are_refused_before_there_is_a_second_node(cluster, tmp_path):
    assert "on one node's disk" in train(cluster, "--storage", tmp_path).stderr
    assert "SQLite file on one node" in train(cluster, MLFLOW_TRACKING_URI="").stderr
    assert nodes("CPU") == 0


@pytest.mark.slow
def test_an_impossible_request_ends_with_the_shortfall(cluster):
    # No node has room for three such shares, though its two cards add up to 2.
    done = train(cluster, "--workers=3", "--gpus-per-worker=0.6", TEXTNETS_WAIT_SECONDS="5")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert "Waiting up to 5 s for nodes for 3 workers of 0.6 GPUs" in done.stderr
    assert re.search(r"Gave up after waiting \d+ s for 3 workers .* room for 0", done.stderr)


def test_the_readmes_line_runs_the_pipeline_on_added_nodes(cluster):
    settings = {
        "num_samples": 1,
        "model.num_units": 16,
        "model.blocks": 1,
        "model.layers": 1,
        "features.fit_bytes": 10_000,
        "model.max_rows": 1000,
        "train.batch_size": 8,
        "train.max_steps": 20,
    }
    log = log_of(submit_readmes_line(cluster, "--workers=2", *as_options(settings)))
    assert re.search(r"^language model sweep +1 ", log, re.M) and "far too little" in log
    assert "This will use CPUs" in log and "Traceback" not in log
    assert nodes("CPU") >= 2 and nodes("GPU") == 0
    client = Store.open().client
    for name, path in (("amazon-lm", CPU_LSTM), ("amazon-classifier", CPU_DENSENET)):
        tags = client.get_run(client.get_model_version(name, "2").run_id).data.tags
        assert (tags["workers"], tags["nodes"], tags["kernel_path"]) == ("2", "2", path)
    out = Location.of(cluster.uri("amazon"))
    links = re.findall(r'href="([\w/.-]+)"', (out / "index.html").read_bytes().decode())
    assert len(set(links)) == 9 and all(b"<html" in (out / link).read_bytes() for link in links)
    assert len((out / "atlas/atlas.json").read_json()["units"]) == 32
    models = {(m["name"], m["version"]): m for m in result_of("models", "list")["models"]}
    champions = {name for (name, _), model in models.items() if model["aliases"] == ["champion"]}
    endings = "lm", "classifier", "token-classifier", "supervised", "dictionary", "themes"
    assert champions == {f"amazon-{name}" for name in endings}
    assert models["amazon-supervised", 1]["findings"][0]["verdict"] in ("supervised", "not found")
    assert models["amazon-lm", 2]["findings"][0]["concept"] == "sentiment"

    again = log_of(submit_readmes_line(cluster, "--workers=2", *as_options(settings)))
    assert "already prepared" in again and "already probed" in again and "Training" not in again
    assert len(result_of("models", "list")["models"]) == len(models) == 9


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs GPUs that are only claimed")
def test_a_gpu_request_adds_a_gpu_node_from_zero(cluster):
    assert nodes("GPU") == 0
    done = train(cluster, "--workers=2", TEXTNETS_GPUS_PER_WORKER="1")
    assert nodes("GPU") == 1 and "There is room for 2 workers of 1 GPU" in done.stderr
    assert done.returncode == 2 and "A GPU is wanted, but torch cannot use one" in done.stderr
    assert "lm" not in {row["name"] for row in result_of("models", "list")["models"]}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs GPUs that are only claimed")
def test_even_a_small_input_takes_a_language_model_to_a_gpu(cluster):
    done = joined(cluster, "embed", "amazon-lm", cluster.uri("raw"), "--out", cluster.uri("x.csv"))
    assert done.returncode == 2 and "A GPU is wanted" in done.stderr
    done = joined(cluster, "doctor", "--gpu")
    assert done.returncode == 1 and re.search("^GPU +FAILED", done.stdout, re.M)
