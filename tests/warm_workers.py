"""Ray for tests that start many workers, which `startup/fork_server.py` makes quick."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from tests.startup import fork_server
from tests.support import kill_tree, wait_for
from textnets.cluster.connection import connect, environment


@contextmanager
def warm_workers(start_ray):
    """Yields what `start_ray` returns. Nodes and commands started in the block share the server."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, ExitStack() as stack:
        address = Path(folder, "fork")
        stack.enter_context(environment({fork_server.ADDRESS_VARIABLE: str(address)}))
        started = start_ray()
        # Only now, because Ray reads on import some variables that starting it has set.
        if sys.platform == "linux":  # Elsewhere a fork is not safe after such imports.
            server = subprocess.Popen([sys.executable, fork_server.__file__, address])
            stack.callback(kill_tree, server)
            wait_for(lambda: address.is_socket() or server.poll())
            assert server.poll() is None
        yield started


@contextmanager
def shared_ray():
    with ExitStack() as stack, warm_workers(lambda: stack.enter_context(connect())):
        # It reopens every worker's log ten times a second, and no test reads what it forwards.
        for process in psutil.Process().children():
            if any(part.endswith("log_monitor.py") for part in process.cmdline()):
                process.kill()
                process.wait()
        yield
