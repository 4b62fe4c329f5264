"""Whether two nodes train a better language model than one, over a slow link.

    python scripts/compare_nodes.py CORPUS [--mbit 40] [--time 150s] [--workers 1 2]

It builds two hosts of one core each on this machine, as network namespaces that are joined by a
virtual cable. That needs Linux, root, two cores and iproute2. `--mbit 0` leaves the link unlimited.
Nothing here can reach any other address.
"""

import argparse
import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

ADDRESSES, PORT, MLFLOW_PORT = ("10.77.0.1", "10.77.0.2"), 6379, 5000
CABLE, BIN = "cable", Path(sys.executable).parent


class Host:
    def __init__(self, stack, core):
        self.stack, self.core, self.address = stack, core, ADDRESSES[core]
        self.holder = self._ended_later(subprocess.Popen(["unshare", "--net", "sleep", "infinity"]))
        while Path(f"/proc/{self.holder.pid}/ns/net").samefile("/proc/self/ns/net"):
            time.sleep(0.01)

    def _ended_later(self, process):
        def end():
            for member in (*psutil.Process(process.pid).children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

        self.stack.callback(end)
        return process

    def _inside(self, command):
        return ["nsenter", f"--net=/proc/{self.holder.pid}/ns/net", *map(str, command)]

    def run(self, *command):
        return subprocess.run(self._inside(command), check=True, stdout=subprocess.PIPE).stdout

    def serve(self, ready, *command):
        """Starts a server on this host's core, and waits until its log says `ready`."""
        log = self.stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        pinned = self._inside(["taskset", "-c", self.core, *command])
        process = self._ended_later(subprocess.Popen(pinned, stdout=log, stderr=log))
        while ready not in (said := Path(log.name).read_text()):
            assert process.poll() is None, said
            time.sleep(0.2)


def join(first, second, mbit):
    peer = "peer", "name", CABLE, "netns", second.holder.pid
    first.run("ip", "link", "add", CABLE, "type", "veth", *peer)
    for host in (first, second):
        host.run("ip", "address", "add", f"{host.address}/24", "dev", CABLE)
        for device in ("lo", CABLE):
            host.run("ip", "link", "set", device, "up")
        if mbit:
            limit = "rate", f"{mbit}mbit", "burst", "64kb", "latency", "200ms"
            host.run("tc", "qdisc", "add", "dev", CABLE, "root", "tbf", *limit)


def start_cluster(first, second, folder):
    (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)
    os.environ.update(
        HOME=str(folder),
        PYTHONUNBUFFERED="1",
        GLOO_SOCKET_IFNAME=CABLE,
        RAY_AUTH_TOKEN=secrets.token_hex(16),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        TEXTNETS_HOME=str(folder),
        TEXTNETS_SHARED_FOLDERS="/",
    )
    store = f"--backend-store-uri=sqlite:///{folder}/db", f"--artifacts-destination={folder}/models"
    first.serve("startup complete", BIN / "mlflow", "server", "--workers=1", *store)
    roles = (
        ["--head", f"--port={PORT}", "--include-dashboard=false"],
        [f"--address={first.address}:{PORT}"],
    )
    for host, role in zip((first, second), roles, strict=True):
        node = (
            f"--node-ip-address={host.address}",
            "--num-cpus=1",
            "--object-store-memory=200000000",
        )
        host.serve("Ray runtime started", BIN / "ray", "start", "--block", *node, *role)
    os.environ["RAY_ADDRESS"] = f"{first.address}:{PORT}"
    os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{MLFLOW_PORT}"


def compare(head, given, workers):
    def textnets(*arguments):
        return json.loads(head.run(sys.executable, "-m", "textnets", *arguments, "--json"))

    settings = (f"--set={own}" for own in ("model.num_units=256", *given.set))
    command = ["train", "char-lstm", "--data", given.corpus.absolute(), f"--name=on-{workers}"]
    command += [f"--time={given.time}", f"--workers={workers}", *settings]
    forecast = textnets(*command, "--dry-run")["stages"][-1]["bytes"] if given.forecast else None
    began, result = time.monotonic(), textnets(*command)
    seconds = round(time.monotonic() - began)
    checkpoints = Path(os.environ["TEXTNETS_HOME"]).glob(f"storage/runs/on-{workers}/*/*/*.json")
    last = json.loads(max(checkpoints).read_bytes())["history"][-1]["metrics"]
    return {
        "workers": workers,
        "bits_per_byte": result["metrics"]["val_bits_per_byte"],
        "bytes_read": last["bytes_seen"],
        "bytes_forecast": forecast,
        "seconds": seconds,
        "seconds_in_steps": round(last["seconds"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--mbit", type=int, default=40)
    parser.add_argument("--time", default="150s")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--forecast", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        hosts = Host(stack, 0), Host(stack, 1)
        join(*hosts, given.mbit)
        start_cluster(*hosts, Path(folder))
        for workers in given.workers:
            print(json.dumps(compare(hosts[0], given, workers)), flush=True)


if __name__ == "__main__":
    main()
