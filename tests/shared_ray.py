"""The embedded Ray that a process's tests share, made quick to start workers on."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.startup import fork_server
from tests.support import kill_tree
from textnets.cluster.connection import connect, environment


def _end_log_monitor():
    """It reopens every worker's log ten times a second, and no test reads what it forwards."""
    for process in psutil.Process().children():
        if any(part.endswith("log_monitor.py") for part in process.cmdline()):
            process.kill()
            process.wait()


@contextmanager
def shared_ray():
    with ExitStack() as stack:
        address = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "fork")
        # Only this Ray learns the address. One that a test starts has workers like a user's.
        with environment({fork_server.ADDRESS_VARIABLE: str(address)}):
            stack.enter_context(connect())
        _end_log_monitor()
        if sys.platform == "linux":  # Elsewhere a fork is not safe after these imports.
            server = subprocess.Popen([sys.executable, fork_server.__file__, address])
            stack.callback(kill_tree, server)
        yield
