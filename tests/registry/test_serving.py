import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import requests

import textnets
from tests.support import free_port, serving
from textnets.registry.store import Store

TEXTS = ["The hose is great.", "", "What a plot!"]


pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def without_textnets(tmp_path_factory):
    """The environment of a Python that has this one's other packages."""
    folder = tmp_path_factory.mktemp("stranger")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "textnets" not in package.name:
            (site / package.name).symlink_to(package)
    path = os.pathsep.join(
        [str(folder / "bin"), os.environ["PATH"], str(Path(sys.executable).parent)]
    )
    options = {
        "cwd": folder,
        "env": os.environ | {"PATH": path, "MLFLOW_TRACKING_URI": Store.open().uri},
    }
    assert subprocess.run(
        ["python", "-c", "import textnets"], capture_output=True, **options
    ).returncode
    (folder / "bin" / "uvicorn").write_text(
        f'#!/bin/sh\nexec {folder}/bin/python -m uvicorn "$@"\n'
    )
    (folder / "bin" / "uvicorn").chmod(0o755)
    return options


def test_pyfunc_predicts_the_same_in_a_process_without_textnets(
    classifier, language_model, without_textnets
):
    script = f"""
import json, mlflow
models = [mlflow.pyfunc.load_model(f"models:/{{name}}@champion") for name in ("topics", "lm")]
assert all(model.metadata.signature and model.input_example is not None for model in models)
print(json.dumps([model.predict({TEXTS!r}) for model in models]))
"""
    labels, bits = json.loads(subprocess.check_output(["python", "-c", script], **without_textnets))
    assert labels == textnets.load("topics").predict(TEXTS)
    assert [row["bits_per_byte"] for row in bits] == pytest.approx(
        textnets.load("lm").bits_per_byte(TEXTS)
    )


def test_mlflow_serves_it(classifier, without_textnets):
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = (
        f"python -m mlflow models serve -m models:/topics@champion --env-manager local -p {port}"
    )
    with serving(command.split(), f"{url}/ping", **without_textnets):
        good, bad = (
            requests.post(f"{url}/invocations", json={"inputs": x}) for x in (TEXTS, [{"a": 1}])
        )
    assert good.json() == {"predictions": textnets.load("topics").predict(TEXTS)}
    assert bad.status_code == 400
