"""Joining a Ray cluster, or starting a private one that contacts nothing outside the machine."""

import logging
import os
import secrets
import signal
import socket
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import joblib
import ray

from textnets.cluster.private_ray import reread_environment
from textnets.cluster.routing import named_address
from textnets.errors import RunError, UserError, redact
from textnets.io.temporary import temporary_folder

logger = logging.getLogger(__name__)

LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"
_PRIVATE = {
    "TEXTNETS_AUTOSCALING": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this binds Ray to 127.0.0.1
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_worker_niceness": "0",
    "RAY_idle_worker_killing_time_threshold_ms": "30000",  # a new worker takes seconds to start
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # one process fewer to start
    "REPORTER_UPDATE_INTERVAL_MS": "600000",  # statistics for a dashboard that is not there
    "RAY_enable_metrics_collection": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo" if Path("/sys/class/net/lo").exists() else "lo0",
    "NCCL_SOCKET_IFNAME": "lo",
}
MOST_OBJECT_STORE_BYTES = 2**30  # beyond this Ray spills to disk


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _private_home() -> Iterator[str]:
    """Ray's head asks three cloud metadata addresses where it runs, unless it finds a cluster
    config in its home. So it gets a home with one, and with links to all of the user's files."""
    with temporary_folder() as folder:
        for entry in Path.home().glob("*"):
            if entry.name not in (LAUNCHER_CONFIG, ".ray"):
                (folder / entry.name).symlink_to(entry)
        (folder / LAUNCHER_CONFIG).write_text("provider: {type: local}\n")
        yield str(folder)


def _verbose() -> bool:
    return logging.getLogger("textnets").isEnabledFor(logging.DEBUG)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray replaces the program's handler when it starts, and removes it when it stops."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread() and callable(handler):
            signal.signal(signal.SIGTERM, handler)


def _init(address: str, **options: Any) -> None:
    level = logging.INFO if _verbose() else logging.CRITICAL
    with warnings.catch_warnings(), _keeping_sigterm():
        warnings.simplefilter("default" if _verbose() else "ignore")
        ray.init(address, log_to_driver=_verbose(), logging_level=level, **options)


def hide_chatter(library: str) -> None:
    """Ray's libraries each set up a logger of their own when they are imported."""
    if not _verbose():
        logging.getLogger(library).setLevel(logging.CRITICAL)


@contextmanager
def _embedded() -> Iterator[None]:
    with ExitStack() as stack:
        home = stack.enter_context(_private_home())
        stack.enter_context(environment(_PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        reread_environment(stack)
        stack.callback(ray.shutdown)
        logger.info("Starting Ray on this machine.")
        try:
            with environment({"HOME": home}):
                _init(
                    "local",
                    num_cpus=joblib.cpu_count(),
                    include_dashboard=False,
                    object_store_memory=MOST_OBJECT_STORE_BYTES,
                )
        except Exception as error:  # Ray raises a bare one when a busy machine is too slow for it
            raise RunError(
                f"Ray did not start: {error}\nIf the machine is busy, try again when it is not. "
                "--verbose shows Ray's own log."
            ) from error
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise UserError(
            f"RAY_ADDRESS is {redact(address)}, which is for submitting jobs. Run this through "
            "`ray job submit`, or unset RAY_ADDRESS to run it on this machine."
        )
    host, _, port = address.rpartition(":")
    try:
        if port.isdecimal():  # Ray would keep trying a dead address for many minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=30).close()
        _init(address)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address} ({error}). "
            "Check RAY_ADDRESS, or unset it to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def connect() -> Iterator[None]:
    """Uses a connection that is already open, and then leaves it open."""
    if ray.is_initialized():
        yield
        return
    address = named_address()
    with _keeping_sigterm(), _joined(address) if address else _embedded():
        yield


def own_error(error: BaseException) -> BaseException:
    """The error that our code raised in a worker, from inside Ray's wrappers; or else `error`."""
    cause: BaseException | None = error
    while cause is not None:
        if type(cause).__module__ == "textnets.errors":
            return cause
        cause = getattr(cause, "cause", None) or cause.__cause__
    return error
