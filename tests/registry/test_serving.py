import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pandas as pd
import pytest
import requests

import textnets
from tests.io.test_doubts import FAULTS
from tests.support import SMALL_CLASSIFIER, free_port, serving, tagged_texts
from textnets.registry.store import Store

TEXTS = ["The hose is great.", "", "What a plot!"]


pytestmark = pytest.mark.integration


def as_predict_gives(texts):
    rows = textnets.predict("topics", texts=texts)["predictions"]
    return [{key: value for key, value in row.items() if key != "text"} for row in rows]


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
import json, mlflow, pandas, polars, pyarrow
models = [mlflow.pyfunc.load_model(f"models:/{{name}}@champion") for name in ("topics", "lm")]
assert all(model.metadata.signature and model.input_example is not None for model in models)
frame = pandas.DataFrame({{"id": ["a", "b", "c"], "text": {TEXTS!r}}})
for table in (frame, frame["text"], polars.DataFrame(frame), pyarrow.table(frame)):
    assert all(model.predict(table) == model.predict({TEXTS!r}) for model in models)
print(json.dumps([model.predict({TEXTS!r}) for model in models]))
"""
    labels, bits = json.loads(subprocess.check_output(["python", "-c", script], **without_textnets))
    assert labels == as_predict_gives(TEXTS)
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
        rows = [[str(at), text] for at, text in enumerate(TEXTS)]
        for table in (
            {"dataframe_split": {"columns": ["id", "text"], "data": rows}},
            {"dataframe_records": [{"id": key, "text": text} for key, text in rows]},
        ):
            assert requests.post(f"{url}/invocations", json=table).json() == good.json()
        asked = {"inputs": [TEXTS[0], " "], "params": {"top_k": 2, "min_score": 1}}
        ranked, blank = requests.post(f"{url}/invocations", json=asked).json()["predictions"]
    assert [ranked] == textnets.load("topics").predict(TEXTS[0], top_k=2, min_score=1)
    assert blank == dict.fromkeys(ranked) | {"error": "blank text"}
    assert good.json() == {"predictions": as_predict_gives(TEXTS)}
    assert bad.status_code == 400


def test_a_classifier_of_label_sets_is_served_with_its_encoder(without_textnets, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    name = "sentence-transformers/all-MiniLM-L6-v2"
    if not try_to_load_from_cache(name, "model.safetensors"):
        pytest.skip(f"needs {name}; run `make models`")
    corpus = textnets.prepare(tagged_texts(150), tmp_path / "c", multi_label=True)["corpus"]
    settings = SMALL_CLASSIFIER | {"features.encoder": f"hf:{name}"}
    textnets.train("token-densenet", corpus, "with-encoder", settings=settings)
    script = """
import json, mlflow
model = mlflow.pyfunc.load_model("models:/with-encoder@champion")
print(json.dumps(model.predict(["some wheat and oil today"])))
"""
    offline = without_textnets["env"] | {"HF_HOME": str(tmp_path / "empty")}
    out = subprocess.check_output(["python", "-c", script], **without_textnets | {"env": offline})
    assert sorted(json.loads(out)[0]["prediction"]) == ["energy", "grain"]


def test_a_served_model_reads_the_column_that_it_was_trained_on(tmp_path):
    import mlflow

    corpus = textnets.prepare(
        FAULTS / "cols_train.csv", tmp_path, text_column="subject", label_column="team"
    )
    textnets.train(
        "token-densenet",
        corpus["corpus"],
        "subjects",
        settings=SMALL_CLASSIFIER | {"train.folds": 0},
    )
    served = mlflow.pyfunc.load_model(Store.open().client.get_model_version("subjects", "1").source)
    frame = pd.read_csv(FAULTS / "cols_new.csv")
    assert [row["prediction"] for row in served.predict(frame)] == list(frame["team"])
