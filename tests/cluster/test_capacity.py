import json
import os
from pathlib import Path

import psutil
import pytest
import yaml

from tests.support import ROOT
from textnets.cluster.capacity import Nodes
from textnets.cluster.workers import Capacity
from textnets.errors import UserError

LAPTOP = Capacity([Nodes(8, 0, 1)], [Nodes(8, 0, 1)])
SCALING = Capacity([Nodes(4, 0, 1)], [Nodes(4, 0, 1), Nodes(48, 4, 2)])


def test_workers_share_out_a_laptops_cores():
    assert LAPTOP.team(None, None).threads == 8
    assert LAPTOP.team((2, 2), None).threads == 4
    assert LAPTOP.team((1, 1), None, teams=12).threads == 1
    with pytest.raises(UserError, match="room for 16"):
        LAPTOP.team((17, 17), None)


def test_gpus_that_an_autoscaler_can_add_count(caplog):
    caplog.set_level("INFO", "textnets")
    assert SCALING.team((2, 8), None).gpus == 1
    assert "Waiting for the autoscaler" in caplog.text
    assert SCALING.team((32, 32), 0.25).gpus == 0.25
    with pytest.raises(UserError, match="room for 8"):
        SCALING.team((9, 9), None)
    with pytest.raises(UserError, match="has none"):
        LAPTOP.team(None, 1)


def test_embedded_ray_is_private_and_leaves_the_users_settings(ray_session):
    import ray

    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    (head,) = (p for p in psutil.Process().children() if "dashboard.py" in " ".join(p.cmdline()))
    home = Path(head.environ()["HOME"])
    assert home != Path(os.environ["HOME"])
    assert (home / "ray_bootstrap_config.yaml").is_file() and not (
        home / "ray_bootstrap_config.yaml"
    ).is_symlink()
    assert not (Path.home() / ".ray").exists()


def test_cluster_yaml_is_valid_and_closed():
    from ray.autoscaler._private.util import validate_config

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    validate_config(config)
    workers = [
        t for name, t in config["available_node_types"].items() if name != config["head_node_type"]
    ]
    assert all(node["min_workers"] == 0 and node["resources"]["GPU"] for node in workers)
    assert "IpPermissions" not in json.dumps(config)


@pytest.mark.parametrize("file", ["cluster.yaml", "jobs/rayjob.yaml"])
def test_cluster_files_pin_the_tested_ray(file):
    import ray

    assert f"rayproject/ray:{ray.__version__}-py311" in (ROOT / file).read_text()
    assert yaml.safe_load((ROOT / file).read_text())
