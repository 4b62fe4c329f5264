"""Python imports this in each of the hundreds of processes that the tests start."""

import gc

# Collecting garbage is a fifth of the time that torch and Ray take to import.
gc.set_threshold(100_000)
