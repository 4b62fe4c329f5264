"""Settings of the process that make training faster: idle threads, and the allocator."""

import ctypes
import os
import platform
import sys
import threading

TEAM_NAME = "textnets-sleeping-team"
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def _keep_a_sleeping_team(libgomp: ctypes.CDLL, formed: threading.Event) -> None:
    """A team lasts as long as the thread that formed it. Its work is a call that does nothing."""
    libgomp.GOMP_parallel(libgomp.omp_get_thread_num, None, (os.cpu_count() or 1) + 1, 0)
    formed.set()
    threading.Event().wait()


def _shorten_in_loaded_torch() -> None:
    """GNU OpenMP has read its settings, but hardly spins while it has more threads than cores."""
    libgomp = ctypes.CDLL(sys.modules["torch._C"].__file__)  # This finds what torch is linked to.
    if hasattr(libgomp, "GOMP_parallel"):
        arguments = libgomp, (formed := threading.Event())
        threading.Thread(None, _keep_a_sleeping_team, TEAM_NAME, arguments, daemon=True).start()
        formed.wait()


def shorten_spinning() -> None:
    """The user's own settings stay. Each library reads its variable once, when it is imported."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if "OMP_WAIT_POLICY" not in os.environ and "GOMP_SPINCOUNT" not in os.environ:
        os.environ["GOMP_SPINCOUNT"] = "2000"
        if "torch._C" in sys.modules:
            _shorten_in_loaded_torch()


def keep_freed_memory() -> None:
    """Stops glibc from returning each freed tensor to the system, for the next step to fault in.

    It cannot be undone, so only textnets's own processes call it: the command and Ray's workers.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
