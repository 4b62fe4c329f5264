"""Python imports this in each of the hundreds of processes that the tests start."""

import gc
import sys

# Collecting garbage is a fifth of the time that torch and Ray take to import.
gc.set_threshold(100_000)


if sys.argv[0].endswith(("setup_worker.py", "default_worker.py")):  # These are Ray's scripts.
    import fork_server

    fork_server.hand_over()
