"""Whether `--time` is kept on a real clock. It fails if a command takes a quarter too long.

Usage: python scripts/keep_budget.py CORPUS [SECONDS]
"""

import os
import subprocess
import sys
import tempfile
import time

MARGIN, LEAST_USED = 1.25, 0.6
IMPORTING_SECONDS = 10  # They pass before a command can start its clock.
COMMANDS = (["train", "char-lstm"], ["tune", "char_lstm", "--set=num_samples=2"])
NARROW = "--set=model.num_units=128"  # A wide model needs minutes, and would be refused.

corpus, seconds = sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 55
kept = []
for command in COMMANDS:
    with tempfile.TemporaryDirectory() as home:
        options = ["--data", corpus, "--name=timed", NARROW, f"--time={seconds:g}s"]
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "textnets", *command, *options],
            env=os.environ | {"TEXTNETS_HOME": home},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        took = time.monotonic() - began
    kept.append(LEAST_USED * seconds <= took <= MARGIN * seconds + IMPORTING_SECONDS)
    print(f"{command[0]}: {took:.0f} s of {seconds:g} s{'' if kept[-1] else ', which is off'}")
sys.exit(not all(kept))
