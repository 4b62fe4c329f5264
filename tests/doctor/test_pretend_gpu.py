"""Every recipe on a strict pretend GPU, which refuses what CUDA refuses."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT
from textnets.config.recipes import recipe_names

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    command = [sys.executable, "-m", "tests.doctor.on_pretend_gpu", tmp_path_factory.mktemp("gpu")]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@pytest.mark.parametrize("name", [*recipe_names(), "few sets"])
def test_it_trains_resumes_and_answers_and_a_step_never_waits(name, seen):
    life, kind = seen["recipes"][name], recipe_names().get(name)
    failed = [check["detail"] for check in life["checks"] if not check["ok"]]
    assert all(detail.startswith("rejected Triton") for detail in failed)  # It needs a driver.
    made = {check["check"].partition(": ")[2] for check in life["checks"]}
    assert {"training", "resuming"} < made and {"predict", "embed"} & made
    assert life.get("probed") == ("sentiment" if kind and kind.probeable else None)
    assert life["syncs"] == {}


def test_no_graph_is_freed_during_a_capture(seen):
    assert seen["notes"] == []


def test_a_gpu_revives_dead_units_as_a_cpu_does(seen):
    assert seen["revival_error"] < 1e-5
