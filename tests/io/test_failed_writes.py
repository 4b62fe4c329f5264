"""A write that the system really stops half-way, by an error or by killing the process.

A limit on the size of files does both: the write fails, or SIGXFSZ ends the process on the spot.
"""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import textnets
from tests.support import ROOT, same_tensors, same_weights
from textnets.corpus.manifest import Corpus
from textnets.io.storage import Location
from textnets.runs.folder import RunFolder

pytestmark = pytest.mark.integration
SCRIPT = """
import resource, signal, sys
{setup}
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
{write}
"""


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "sample")


@pytest.fixture(params=["SIG_IGN", "SIG_DFL"], ids=["error", "killed"])
def cut_short(request, sample):
    def run(setup, write):
        script = SCRIPT.format(setup=setup, action=request.param, write=write)
        done = subprocess.run(
            [sys.executable, "-B", "-c", script], cwd=sample, capture_output=True, text=True
        )
        if request.param == "SIG_DFL":
            assert done.returncode == -signal.SIGXFSZ, done.stderr
        else:
            assert "Check the free space" in done.stderr
            assert not list(sample.rglob("*.partial"))

    return run


def test_the_old_corpus_stays_whole(sample, cut_short):
    before = list(Corpus.open(sample / "corpus").records("train"))
    cut_short(
        "from textnets.corpus.manifest import *; from textnets.corpus.shards import *\n"
        "old = Corpus.open('corpus')",
        "write_shard(old.location, 'train', 0, old.read(old.shards('test')[0]))",
    )
    assert list(Corpus.open(sample / "corpus").records("train")) == before


def test_the_checkpoint_before_is_used(sample, cut_short):
    checkpoints = RunFolder(Location.of(sample / "run")).checkpoints
    history, tensors = checkpoints.latest()
    cut_short(
        "from textnets.training.checkpoints import *",
        "saved = Checkpoints(Location.of('run/checkpoints'))\n"
        "old, x = saved.latest(); saved.save(x, [*old, Report(3, old[-1].metrics, True)], None)",
    )
    assert checkpoints.latest()[0] == history and same_tensors(checkpoints.latest()[1], tensors)


def test_the_old_export_stays_whole(sample, cut_short):
    before = textnets.load(sample / "models/char-mlstm")
    cut_short(
        "from textnets.commands.managing import export",
        "export('models/char-lstm', 'models/char-mlstm', overwrite=True)",
    )
    assert same_weights(textnets.load(sample / "models/char-mlstm"), before)


def test_a_store_that_could_not_be_made_is_not_left_half_made(tmp_path):
    setup = "import textnets.stages.transfer, textnets.registry.finishing"
    setup += "; from textnets.cli import main"
    script = SCRIPT.format(setup=setup, action="SIG_IGN", write="main(['models', 'list'])")
    environment = os.environ | {"TEXTNETS_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 2 and "disk seems full" in done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "mlflow.db").exists()
