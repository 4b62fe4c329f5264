"""Which width of language model learns most in a given time, on one core.

Usage: python scripts/compare_widths.py CORPUS SECONDS UNITS...
"""

import sys
from collections import deque
from dataclasses import replace

import torch

from textnets.config.recipes import load_settings
from textnets.corpus.manifest import Corpus
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder
from textnets.planning.speed import measure_speed
from textnets.training.checkpoints import Checkpoints
from textnets.training.job import Job
from textnets.training.pacing import Clock
from textnets.training.worker_group import WorkerGroup

corpus, seconds, cpu = Corpus.open(sys.argv[1]), float(sys.argv[2]), torch.device("cpu")
texts = [row.text for row in next(corpus.record_batches("train", 500))]
torch.set_num_threads(1)
for units in map(int, sys.argv[3:]):
    values = {"model.num_units": units, "train.checkpoint_every": 10**9}
    speed = measure_speed(load_settings("char-lstm", values), texts, 0, None, WorkerGroup(cpu))
    budget = {"train.max_bytes": round(1.5 * speed.training * seconds)}
    with temporary_folder() as folder:
        scratch = Location.of(folder)
        job = Job.of(load_settings("char-lstm", values | budget), corpus, scratch)
        timed = replace(job, budget=Clock.started(seconds))
        last = deque(timed.run(Checkpoints(scratch), WorkerGroup(cpu)), maxlen=1)[0].metrics
    read, bits = last["bytes_seen"], last["val_bits_per_byte"]
    print(f"{seconds:g} s, {units} units: {bits:.3f} bits after {read / 1e6:.2f} MB", end=", ")
    print(f"{read / speed.parameters:.1f} bytes a parameter", flush=True)
