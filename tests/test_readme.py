"""The README's local commands, run from a built wheel outside the checkout."""

import csv
import os
import re
import shlex
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT, fits_both_widths
from textnets.corpus.synthetic import synthetic_reviews


@pytest.mark.integration
def test_the_readmes_commands_work_from_a_wheel(tmp_path, page):
    build = [sys.executable, "-m", "hatchling", "build", "--target=wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site/textnets/py.typed").is_file()
    with (tmp_path / "reviews.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("text", "label"), *((r["text"], r["label"]) for r in synthetic_reviews(600))]
        )

    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]]),
        "TEXTNETS_HOME": str(tmp_path / "home"),
    }
    printed = {}
    readme = (ROOT / "README.md").read_text().replace("make demo", "textnets demo")
    code = "".join(readme.split("```")[1::2])
    for line in re.findall(r"^textnets .*", code, re.MULTILINE):
        command = shlex.split(line, comments=True)
        done = subprocess.run(
            [sys.executable, "-m", *command],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        assert "Raise --time" not in done.stderr
        printed[command[1]] = done.stdout
    assert printed.keys() == {"demo", "prepare", "train", "predict"}
    assert "synthetic" in printed["demo"] and "probe/report.html" in printed["demo"]
    assert "atlas/report.html" in printed["demo"] and "which was taught" in printed["demo"]
    assert "Electronics" in printed["predict"]
    # So small a corpus needs Ray for the two sweeps alone.
    on_ray = (tmp_path / "home/storage/runs").glob("*/*/ray-*")
    assert sorted(folder.parts[-3] for folder in on_ray) == ["demo-classifier", "demo-lstm"]

    page.goto(f"file://{next(tmp_path.glob('*/index.html'))}")
    opening, whole = page.inner_text("#conclusions"), page.inner_text("body")
    assert page.title() == "What textnets learned from made-up reviews"
    assert "linear SVM" in opening and "no discovery" in opening and "textnets predict" in opening
    assert "far too little" not in whole and whole.count("0 is chance") == 1
    assert fits_both_widths(page)
