"""Times each stage on a corpus and on ten times as much, and samples the memory of its processes.

    python scripts/measure_scale.py FOLDER SCRATCH

FOLDER holds one headerless TSV.gz for each class: text, then rating. In the larger input a tag
makes each text distinct, and half of it is one gzip file. Each size gets a Ray of its own.
"""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

COLUMNS = {"text_column": 0, "rating_column": 1, "label_from_filename": True}


def write_tenfold(files, out):
    out.mkdir(parents=True)
    with gzip.open(out / "Large.tsv.gz", "wb", 1) as large:
        for file in files:
            lines = gzip.decompress(file.read_bytes()).splitlines(keepends=True)
            with gzip.open(out / file.name, "wb", 1) as own:
                for copy in range(10):
                    (own if copy % 2 else large).write(
                        b"".join(b"c%d %b" % (copy, x) for x in lines)
                    )


def private_bytes():
    """Of this process and Ray's workers. The object store, in shared memory, is left out."""
    total, driver = 0, psutil.Process()
    for process in [driver, *driver.children(recursive=True)]:
        with suppress(psutil.Error):
            if process == driver or process.name().startswith("ray::"):
                memory = process.memory_info()
                total += memory.rss - memory.shared
    return total


@contextmanager
def measured(stage, size):
    peak, done, start = 0, threading.Event(), time.monotonic()

    def watch():
        nonlocal peak
        while not done.wait(0.5):
            peak = max(peak, private_bytes())

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    seconds = round(time.monotonic() - start, 1)
    print(
        json.dumps({"stage": stage, "size": size, "seconds": seconds, "peak_mb": peak // 10**6}),
        flush=True,
    )


def run_stages(inputs, scratch, size):
    os.environ["TEXTNETS_HOME"] = str(scratch / "home")
    import textnets
    from textnets.cluster.connection import connect
    from textnets.cluster.mapping import map_on_ray
    from textnets.commands.using import predict
    from textnets.config.recipes import load_settings
    from textnets.corpus.manifest import Corpus
    from textnets.io.storage import storage_root
    from textnets.training.job import Job

    with connect():
        textnets.prepare(sorted(inputs.iterdir())[:4], scratch / "warm-up", **COLUMNS)
        with measured("prepare", size):
            textnets.prepare(inputs, scratch / "corpus", **COLUMNS)
        with measured("features", size):
            corpus = Corpus.open(scratch / "corpus")
            Job.of(load_settings("svm"), corpus, storage_root(None), map_on_ray)
        with measured("train", size):
            textnets.train("svm", scratch / "corpus", "svm")
        with measured("predict", size):
            predict("svm", [inputs], out=scratch / "said.parquet", text_column=0)


if __name__ == "__main__":
    folder, scratch = map(Path, sys.argv[1:3])
    if sys.argv[3:]:
        run_stages(folder, scratch, sys.argv[3])
    else:
        write_tenfold(sorted(folder.iterdir()), scratch / "tenfold")
        for inputs, size in ((folder, "1x"), (scratch / "tenfold", "10x")):
            subprocess.run([sys.executable, __file__, inputs, scratch / size, size], check=True)
