"""A new model is one file. Each test adds one to a copy of the package, and changes no other."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, empty_database

pytestmark = pytest.mark.integration

CLASSIFIER = """
settings = {"train.max_steps": 200, "model.width": 32, "model.num_layers": 1}
assert textnets.train("mlp", corpus, "toy", settings=settings)["metrics"]["val_accuracy"] > 0.9
assert textnets.load("toy/1").settings.model.num_layers == 1
open("space.yaml", "w").write("{recipe: mlp, num_samples: 2, model.width: [16, 32]}")
swept = textnets.tune("space.yaml", corpus, "toy", settings={"train.max_steps": 200})
assert swept["model"] == "models:/toy/2" and len(swept["trials"]) == 2
assert textnets.load("toy/2").predict("The battery is great.")[0]["prediction"] == "Electronics"
found = textnets.probe("toy/1", corpus, "report", concepts="label", max_documents=400)
assert {concept["verdict"] for concept in found["concepts"]} <= {"single unit", "few units"}
"""
LANGUAGE_MODEL = """
def train(steps):
    settings = {"train.max_steps": steps}
    return textnets.train("trigram", corpus, "tri", settings=settings, resume=True)

first, longer = train(8), train(120)
bits = longer["metrics"]["val_bits_per_byte"]
assert longer["resumed_from_step"] == 8 and longer["champion"] and bits < 2.5
assert abs(textnets.evaluate("tri", corpus, "validation")["bits_per_byte"] - bits) < 1e-4
model = textnets.load("tri")
assert model.generate("The", length=20) != model.generate("The", length=20, clamp={0: 50})
options = {"concepts": ["regex: ", "sentiment"], "max_documents": 300, "register": "mood"}
found = textnets.probe("tri", corpus, "report", **options)
assert found["concepts"][0]["all_units"]["auroc"] > 0.99
assert textnets.load("mood").predict("I love it. Excellent!")[0]["prediction"] == "positive"
open("space.yaml", "w").write("{recipe: trigram, num_samples: 2, model.width: [2, 32]}")
swept = textnets.tune("space.yaml", corpus, "tri", settings={"train.max_steps": 40})
assert swept["model"] == "models:/tri/3" and len(swept["trials"]) == 2
"""


def run_with(model, script, corpus, folder):
    shutil.copytree(ROOT / "textnets", folder / "textnets")
    (folder / "textnets/models/added.py").write_text(model)
    empty_database(folder / "home/mlflow.db")
    paths = os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])
    environment = os.environ | {"PYTHONPATH": paths, "TEXTNETS_HOME": str(folder / "home")}
    program = f"import textnets\ncorpus = {corpus!r}\n{script}"
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)


@pytest.mark.slow
def test_the_docs_classifier(ray_session, corpus, tmp_path):
    section = (ROOT / "docs/contributing.md").read_text().partition("## Adding a model")[2]
    model = re.search("```python\n(.*?)```", section, re.S)[1]
    # The LSTM has a setting of this name too, with another default.
    model = model.replace("    width: int = ", "    num_layers: int = 3\n    width: int = ")
    run_with(model, CLASSIFIER, corpus, tmp_path)


@pytest.mark.slow
def test_a_language_model_that_is_no_lstm(ray_session, corpus, tmp_path):
    run_with(Path(__file__).with_name("trigram.py").read_text(), LANGUAGE_MODEL, corpus, tmp_path)
