"""Times token-densenet's defaults and a scikit-learn script, each from files to a model.

    python scripts/compare_classifiers.py [--set KEY=VALUE]... [--per-class N] -- PREPARE_ARGS...

Every run is a process of its own, with an empty registry. With --per-class, each of three draws
keeps that many training texts of each class. Memory is the peak private memory of all processes.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

DRAWS = 3


def private_bytes(process):
    with contextlib.suppress(psutil.Error):
        memory = process.memory_info()
        return memory.rss - memory.shared
    return 0


def timed(home, *arguments):
    """The JSON that a Python command prints, its seconds, and its peak gigabytes."""
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as out:
        environment = os.environ | {"TEXTNETS_HOME": str(home)}
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=out, env=environment)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(map(private_bytes, [process, *process.children(True)])))
            time.sleep(0.3)
        out.seek(0)
        return json.load(out), time.monotonic() - start, peak / 1e9


def compare(home, prepare_arguments, settings):
    def textnets(*arguments):
        return timed(home, "-m", "textnets", *arguments, "--json")

    corpus, options = home / "corpus", [f"--set={setting}" for setting in settings]
    _, *preparing = textnets("prepare", *prepare_arguments, "--out", corpus)
    _, *training = textnets("train", "token-densenet", "--data", corpus, "--name=it", *options)
    scores, _, _ = textnets("evaluate", "it", "--data", corpus)
    peer, seconds, _ = timed(home, Path(__file__).with_name("linear_peer.py"), corpus)
    ours = {key: scores[key] for key in peer} | {
        "seconds": preparing[0] + training[0],
        "gigabytes": max(preparing[1], training[1]),
    }
    return {"test_rows": scores["rows"], "ours": ours, "peer": peer | {"seconds": seconds}}


def few_labels(scratch, prepare_arguments, per_class):
    """The arguments that prepare each draw."""
    whole = scratch / "whole"
    command = [sys.executable, "-m", "textnets", "prepare", *prepare_arguments, "--out", whole]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    train, test = (pd.read_parquet(whole / split) for split in ("train", "test"))
    test.to_parquet(scratch / "test.parquet")
    for draw in range(DRAWS):
        file = scratch / f"{draw}.parquet"
        train.groupby("label").sample(per_class, random_state=draw).to_parquet(file)
        yield [file, "--test", scratch / "test.parquet"]


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--per-class", type=int)
    parser.add_argument("prepare", nargs="+")
    given = parser.parse_args()
    runs = (
        few_labels(scratch, given.prepare, given.per_class) if given.per_class else [given.prepare]
    )
    for number, arguments in enumerate(runs):
        print(json.dumps(compare(scratch / str(number), arguments, given.set)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
