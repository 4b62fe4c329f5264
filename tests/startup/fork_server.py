"""Starts Ray's workers by forking a process that has already imported torch and Ray.

Those imports take four seconds in each of a run's processes, which is longer than a test trains
for. The process that Ray starts hands its command to the server, and only waits for the end.
textnets itself is not preloaded, so each worker still imports it as a user's would.
"""

import importlib
import os
import pickle
import runpy
import socket
import socketserver
import sys
from pathlib import Path

ADDRESS_VARIABLE = "TEXTNETS_TEST_FORK_SERVER"
PRELOADED = "ray.data", "ray.tune", "ray.train.torch", "torch._dynamo", "sklearn.svm", "optuna"
STANDARD_STREAMS = [0, 1, 2]


def hand_over():
    """If a server is up, this never returns: the process ends when its replacement does."""
    if not Path(address := os.environ.get(ADDRESS_VARIABLE, "")).is_socket():
        return
    link = socket.socket(socket.AF_UNIX)
    link.connect(address)
    socket.send_fds(link, [b"streams"], STANDARD_STREAMS)
    link.sendall(pickle.dumps((sys.argv, sys.path, dict(os.environ), Path.cwd())))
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
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        runpy.run_path(sys.argv[0], run_name="__main__")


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
