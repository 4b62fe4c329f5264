"""Helpers that several test modules share."""

import contextlib
import functools
import io
import json
import logging
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from tests.startup.fork_server import STAND_IN
from textnets import cli
from textnets.bundle import Model
from textnets.config.recipes import load_settings
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.features.cache import FeatureSet
from textnets.features.fitting.shards import map_here
from textnets.io.storage import storage_root
from textnets.kernels.compiled.library import uses_compiled
from textnets.models.kinds import build_model
from textnets.models.provenance import Provenance
from textnets.runs.best_model import best_model
from textnets.runs.life import running
from textnets.runs.record import Status
from textnets.runs.workspace import RunRequest, resolve_request
from textnets.training.worker_group import WorkerGroup

ROOT = Path(__file__).parents[1]
ONE_CPU = WorkerGroup(torch.device("cpu"))
_PORTS = iter(range(20_000 + os.getpid() % 100 * 100, 32_000))
TRIAL_PROCESS = "ray::ResourceTrainable"  # the class that `tune.with_resources` makes
SMALL_LM = {
    "model.num_units": 32,
    "train.batch_size": 8,
    "train.seq_length": 32,
    "train.max_steps": 600,
    "train.checkpoint_every": 100,
}
SMALL_DICTIONARY = {
    "model.source": "lm",
    "model.size": 128,
    "model.active": 4,
    "model.max_rows": 4000,
    "train.max_steps": 400,
    "train.checkpoint_every": 200,
}
HOSTILE = "<script>window.hacked=1</script> café 👩‍👩‍👧 שלום </p>"
SMALL_CLASSIFIER = {"train.epochs": 6, "model.embedding_size": 16, "model.growth_rate": 8}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """A command, in this process."""
    out, err, logger = io.StringIO(), io.StringIO(), logging.getLogger("textnets")
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            cli.main(list(map(str, arguments)))
    except SystemExit as end:
        return Outcome(end.code or 0, out.getvalue(), err.getvalue())
    finally:
        logger.handlers, logger.propagate = [], True
        signal.signal(signal.SIGTERM, handler)


def result_of(*arguments):
    outcome = run(*arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


def start(*arguments, **environment):
    """A command, in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "textnets", *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def fits_both_widths(page):
    """Whether nothing overflows the page, no word breaks, and every chart is whole and legible."""
    problems = """() => {
      const found = document.documentElement.scrollWidth > innerWidth ? ["sideways scrolling"] : [];
      for (const image of document.images) if (image.width < 300) found.push(image.alt);
      for (const part of document.querySelectorAll("img, table:not(.confusion), pre")) {
        const right = part.getBoundingClientRect().right, box = part.parentElement;
        if (right > innerWidth || box.scrollWidth > box.clientWidth + 1) {
          found.push(part.outerHTML.slice(0, 80));
        }
      }
      const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
      const words = /(?<=^|\\s)[a-z0-9.]{2,12}(?=\\s|$)/gi, range = new Range();
      while (texts.nextNode()) {
        for (const {0: word, index} of texts.currentNode.data.matchAll(words)) {
          range.setStart(texts.currentNode, index);
          range.setEnd(texts.currentNode, index + word.length);
          const lines = [...range.getClientRects()].map(box => Math.round(box.top));
          if (new Set(lines).size > 1) found.push(word);
        }
      }
      return found;
    }"""
    for width in (390, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(requestAnimationFrame)")  # The page hears of its size by then.
        assert (found := page.evaluate(problems)) == [], (width, found)
    return True


def as_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def free_port():
    """Never the same twice, and never one that the system or Ray hands out by itself: a server
    takes many seconds to start, and anything could take such a port meanwhile."""
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def descendants(title, pid=None):
    """The processes below `pid`, or below this one, whose name starts with `title`."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            while (name := process.name()).startswith(STAND_IN):
                process = psutil.Process(int(name.removeprefix(STAND_IN)))
            if name.startswith(title) and process not in found:
                found.append(process)
    return found


def kill_tree(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        family = [
            psutil.Process(process.pid),
            *psutil.Process(process.pid).children(recursive=True),
        ]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextlib.contextmanager
def serving(command, url, **options):
    """A server that answers at `url` until the block ends."""

    def answers():
        assert process.poll() is None, f"{command} ended:\n{Path(log.name).read_text()}"
        try:
            return urllib.request.urlopen(url, timeout=5).status == 200
        except OSError:
            return False

    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        try:
            wait_for(answers)
            yield process
        finally:
            kill_tree(process)


def mlflow_server(folder, port):
    if not (database := folder / "server.db").exists():
        empty_database(database)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--workers=1",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    command += [
        f"--backend-store-uri=sqlite:///{database}",
        f"--artifacts-destination={folder}/artifacts",
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    return serving(command, f"http://127.0.0.1:{port}/health", env=environment, cwd=folder)


def untrained(kind="char-lstm", units=16, **facts):
    settings = load_settings(kind, {"model.num_units": units})
    return Model(
        settings, build_model(settings.model, None, 0, seed=1), provenance=Provenance(**facts)
    )


def same_tensors(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def same_weights(first, second):
    return same_tensors(first.network.state_dict(), second.network.state_dict())


def opened_run(kind, corpus, overrides, source=None, name="here", storage=None):
    """With no registry."""
    values = overrides | ({"model.source": source.name} if source and kind == "dictionary" else {})
    space, storage = Space.of_recipe(kind, values), storage_root(storage)
    request = RunRequest("train", name, space, Corpus.open(corpus), storage)
    with resolve_request(request, lambda _name: source) as workspace:
        return workspace.run_of(workspace.job(workspace.space.settings(), map_here))


def train_until(run, step=None):
    reports = run.job.run(run.folder.checkpoints, ONE_CPU)
    with running(run.folder, run.record) as ending, contextlib.closing(reports):
        ending.status = Status.INTERRUPTED if step else Status.FINISHED
        next((report for report in reports if report.step == step), None)


def trained_here(kind, corpus, overrides, pause_at=None, source=None):
    """A run taken to its end. Returns the best model, the job and its folder."""
    run = opened_run(kind, corpus, overrides, source)
    if pause_at:
        train_until(run, pause_at)
    train_until(run)
    return best_model(run.folder), run.job, run.folder


def features_of(job):
    return FeatureSet(job.inputs.cache)


def tagged_texts(count):
    """A table in which a text has each of three labels if it has one of that label's words."""
    words = {"energy": ["oil", "gas"], "grain": ["wheat", "corn"], "metal": ["gold", "tin"]}
    filler, choose = ["some", "news", "today", "and", "about", "prices", "rose"], random.Random(0)
    sets = [[label for label in words if choose.random() < 0.35] for _ in range(count)]
    texts = (
        [*choose.choices(filler, k=5), *(choose.choice(words[x]) for x in own)] for own in sets
    )
    return {"text": [" ".join(choose.sample(t, len(t))) for t in texts], "labels": sets}


CPU_LSTM = "C recurrence" if uses_compiled() else "oneDNN LSTM"
CPU_DENSENET = "fused dense blocks in C" if uses_compiled() else "fused dense blocks"


def empty_database(path):
    """A copy of one that MLflow has made, which saves it the seconds of making the tables."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(_made_by_mlflow(), path))


@functools.cache
def _made_by_mlflow():
    from mlflow import MlflowClient

    uri = f"sqlite:///{(file := Path.home() / 'empty.db')}"
    MlflowClient(uri, uri).search_registered_models()
    return file


def made_up_text(choose, words):
    return " ".join(f"w{choose.randrange(3000):x}" for _ in range(words))


def edited_copies(families, copies=6, words=30, seed=0):
    """Each family is copies of a text with one word changed, with a random label and rating."""
    choose, rows = random.Random(seed), []
    for family in range(families):
        text = made_up_text(choose, words).split()
        shared = {"label": choose.choice("abc"), "rating": choose.randint(1, 5), "family": family}
        for at in choose.choices(range(words), k=copies):
            edited = [*text[:at], made_up_text(choose, 1), *text[at + 1 :]]
            rows.append({"text": " ".join(edited)} | shared)
    return rows
