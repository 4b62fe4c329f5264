import os
import subprocess
import sys

import pytest

from textnets.process_settings import TEAM_NAME

REPORT = """
import os, threading
print(os.environ.get("GOMP_SPINCOUNT"), *(thread.name for thread in threading.enumerate()))
assert torch.ones(10**6).sum() == 10**6
"""


@pytest.mark.parametrize(
    ("imports", "own", "expected"),
    [
        ("textnets, torch", {}, "2000 MainThread"),
        ("torch, textnets", {}, f"2000 MainThread {TEAM_NAME}"),
        ("torch, textnets", {"OMP_WAIT_POLICY": "ACTIVE"}, "None MainThread"),
    ],
)
def test_spinning_is_shortened_in_either_order_unless_the_user_chose(imports, own, expected):
    unset = {k: x for k, x in os.environ.items() if k not in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT")}
    command = [sys.executable, "-c", f"import {imports}{REPORT}"]
    assert subprocess.check_output(command, env=unset | own, text=True).strip() == expected
