"""The examples of docs/contributing.md, each added to a copy of the package in one file or two."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, empty_database

pytestmark = pytest.mark.integration


def example(title):
    section = (ROOT / "docs/contributing.md").read_text().partition(f"## Adding {title}\n")[2]
    return re.search("```python\n(.*?)```", section, re.S)[1]


def change(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def test_each_addition_takes_one_file_or_two(corpus, tmp_path):
    package = shutil.copytree(ROOT / "textnets", tmp_path / "textnets")
    shutil.copytree(ROOT / "tune_spaces", tmp_path / "tune_spaces")
    (package / "training/loss_terms/sparsity.py").write_text(example("a loss term"))
    (package / "models/keyword.py").write_text(example("a model that only predicts"))
    (package / "pipeline/stages/sample.py").write_text(example("a pipeline stage"))
    listing = "from textnets.pipeline.stages.sample import SAMPLE\nSTAGES = [SAMPLE,"
    change(package / "pipeline/stages/__init__.py", "STAGES = [", listing)
    using, call = package / "commands/using.py", "generate(model, options, **vars(sampling))"
    change(using, "sampling: Sampling,", f"sampling: Sampling, {example('an option').strip()},")
    change(using, call, f"{{'text': (str.upper if shout else str)({call}['text'])}}")

    empty_database(tmp_path / "home/mlflow.db")
    paths = os.pathsep.join([str(tmp_path), str(ROOT), os.environ["PYTHONPATH"]])
    environment = os.environ | {"PYTHONPATH": paths, "TEXTNETS_HOME": str(tmp_path / "home")}
    command = [sys.executable, "-m", "tests.extended", corpus]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
