"""The example in the docs' "Adding a model", as the only new file in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

SCRIPT = """
import sys, textnets
corpus, settings = sys.argv[1], {"train.max_steps": 200, "model.width": 8}
assert textnets.train("mlp", corpus, "toy", settings=settings)["metrics"]["val_accuracy"] > 0.9
open("space.yaml", "w").write("{recipe: mlp, num_samples: 2, model.width: [16, 32]}")
swept = textnets.tune("space.yaml", corpus, "toy", settings={"train.max_steps": 200})
assert swept["model"] == "models:/toy/2" and len(swept["trials"]) == 2
assert textnets.load("toy/2").predict("The battery is great.")[0]["prediction"] == "Electronics"
found = textnets.probe("toy/1", corpus, "report", concepts="label", max_documents=400)
assert all(concept["verdict"] != "not found" for concept in found["concepts"])
"""


@pytest.mark.integration
def test_a_new_kind_is_one_file(corpus, tmp_path):
    section = (ROOT / "docs/contributing.md").read_text().partition("## Adding a model")[2]
    shutil.copytree(ROOT / "textnets", tmp_path / "textnets")
    (tmp_path / "textnets/models/mlp.py").write_text(
        re.search("```python\n(.*?)```", section, re.S)[1]
    )
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path),
        "TEXTNETS_HOME": str(tmp_path / "home"),
    }
    subprocess.run(
        [sys.executable, "-c", SCRIPT, corpus], cwd=tmp_path, env=environment, check=True
    )
