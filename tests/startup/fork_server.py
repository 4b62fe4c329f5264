"""Starts Ray's workers by forking a process that has already imported torch and Ray.

Those imports take four seconds in each of a run's processes, which is longer than a test trains
for. The process that Ray starts hands its command to the server and stays as the fork's stand-in:
each ends when the other does. textnets is not preloaded, so a worker imports it as a user's would.
"""

import fcntl
import importlib
import os
import pickle
import runpy
import signal
import socket
import socketserver
import sys
from pathlib import Path

ADDRESS_VARIABLE = "TEXTNETS_TEST_FORK_SERVER"
PRELOADED = "ray.data", "ray.tune", "ray.train.torch", "torch._dynamo", "sklearn.svm", "optuna"
STANDARD_STREAMS = [0, 1, 2]
STAND_IN = "for "  # A stand-in's process name is this and its fork's id.


def hand_over():
    """If a server is up, this never returns."""
    if not Path(address := os.environ.get(ADDRESS_VARIABLE, "")).is_socket():
        return
    link = socket.socket(socket.AF_UNIX)
    link.connect(address)
    socket.send_fds(link, [b"streams"], STANDARD_STREAMS)
    link.sendall(pickle.dumps((sys.argv, sys.path, dict(os.environ), Path.cwd())))
    Path("/proc/self/comm").write_text(STAND_IN + link.recv(100).decode())
    link.recv(1)
    os._exit(0)


class Worker(socketserver.StreamRequestHandler):
    def handle(self):
        os.setsid()  # Ray kills a worker's whole process group.
        self.request.set_inheritable(True)  # A worker with a runtime environment calls exec.
        _, streams, *_ = socket.recv_fds(self.request, len(b"streams"), len(STANDARD_STREAMS))
        for stream, number in zip(streams, STANDARD_STREAMS, strict=True):
            os.dup2(stream, number)
        sys.argv, sys.path, environment, folder = pickle.load(self.rfile)
        self.die_with_stand_in()
        self.request.sendall(str(os.getpid()).encode())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        runpy.run_path(sys.argv[0], run_name="__main__")

    def die_with_stand_in(self):
        """The kernel sends SIGKILL when the other end of the link closes, even after an exec."""
        fcntl.fcntl(self.request, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self.request, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self.request, fcntl.F_SETFL, os.O_ASYNC)


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    max_children = request_queue_size = 1000
    owner = os.getppid()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self.owner:  # The tests were killed.
            sys.exit()


if __name__ == "__main__":
    for name in PRELOADED:
        importlib.import_module(name)
    Server(sys.argv[1], Worker).serve_forever()
