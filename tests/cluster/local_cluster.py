"""A Ray cluster that takes jobs, with S3 and an MLflow server, all on 127.0.0.1."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import requests

from tests.support import ROOT, free_port, kill_tree, mlflow_server, serving, wait_for

BIN = Path(sys.executable).parent


@contextmanager
def s3_server(patch):
    """Yields its port. It has one bucket, called "bucket"."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    patch.setenv("AWS_ENDPOINT_URL", url)
    patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        patch.setenv(name, "test")
    with serving([BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)], url):
        requests.put(f"{url}/bucket").raise_for_status()
        yield port


def s3_uri(port, path):
    return f"s3://bucket/{path}?region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"


class LocalCluster:
    def __init__(self, stack, folder, s3, dashboard):
        self.stack, self.folder, self.s3, self.dashboard = stack, folder, s3, dashboard
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def uri(self, path):
        return s3_uri(self.s3, path)

    def start_node(self, *command, **environment):
        log = self.stack.enter_context(tempfile.NamedTemporaryFile(dir=self.folder))  # noqa: SIM115
        environment = os.environ | environment | {"PYTHONUNBUFFERED": "1"}
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        self.stack.callback(kill_tree, process)
        wait_for(lambda: b"Ray runtime started" in Path(log.name).read_bytes() or process.poll())
        assert process.poll() is None, Path(log.name).read_text()
        return process

    def start_head(self, *options, **environment):
        ports = {
            "port": self.port,
            "dashboard-port": self.dashboard,
            "ray-client-server-port": free_port(),
            "dashboard-agent-listen-port": free_port(),
            "min-worker-port": 0,
            "max-worker-port": 0,
        }
        command = [BIN / "ray", "start", "--head", "--block", "--disable-usage-stats"]
        command += ["--include-log-monitor=false"]  # A job's own log does not come through it.
        command += ["--object-store-memory=200000000", *(f"--{k}={v}" for k, v in ports.items())]
        return self.start_node(*command, *options, **environment)

    def run(self, command):
        return subprocess.Popen(
            command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def submit(self, script, *arguments):
        command = [BIN / "ray", "job", "submit", "--address", f"http://127.0.0.1:{self.dashboard}"]
        command += ["--runtime-env", "jobs/runtime_env.yaml", "--working-dir", ".", "--"]
        command += ["python", *([f"jobs/{script}.py"] if script else []), *map(str, arguments)]
        return self.run(command)


@contextmanager
def local_cluster(folder, dashboard=None):
    """The services are up, and the nodes are left to the caller."""
    with ExitStack() as stack:
        patch, tracking = stack.enter_context(pytest.MonkeyPatch.context()), free_port()
        s3 = stack.enter_context(s3_server(patch))
        scratch = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        for name, value in {
            "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{tracking}",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_enable_metrics_collection": "0",  # Nothing reads these two.
            "REPORTER_UPDATE_INTERVAL_MS": "600000",
            "RAY_TMPDIR": stack.enter_context(scratch),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "TEXTNETS_STORAGE": s3_uri(s3, "storage"),
        }.items():
            patch.setenv(name, value)
        patch.delenv("TEXTNETS_AUTOSCALING", raising=False)  # an embedded Ray may have set it
        stack.enter_context(mlflow_server(folder, tracking))
        yield LocalCluster(stack, folder, s3, dashboard or free_port())


def log_of(job, succeeds=True):
    log = job.communicate(timeout=1200)[0]
    assert (job.returncode == 0) == succeeds, log
    return log
