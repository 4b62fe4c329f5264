import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.support import free_port
from textnets.cluster.capacity import require_shared_store
from textnets.errors import UserError
from textnets.registry.store import Store
from textnets.runs.workers import Capacity, Node, WorkerSpec, wanted_gpus

LAPTOP = Capacity([Node(8, 0)], autoscales=False)
TWO_CARDS = Capacity([Node(4, 0), Node(16, 2)], autoscales=True)


def test_workers_share_out_a_laptops_cores(monkeypatch):
    monkeypatch.delenv("TEXTNETS_THREADS", raising=False)
    assert LAPTOP.spec(None, None).threads == 8
    assert LAPTOP.spec((2, 2), None).threads == 4
    assert LAPTOP.spec((1, 1), None, runs=12).threads == 1
    assert "room for 16" in LAPTOP.shortfall(LAPTOP.spec((17, 17), None))
    assert "0 GPUs" in LAPTOP.shortfall(LAPTOP.spec(None, 1))


def test_gpus_are_asked_for_whether_or_not_there_are_any_yet():
    assert Capacity([Node(4, 0)], autoscales=True).spec((2, 8), 1) == WorkerSpec(2, 8, 1, 1)
    assert TWO_CARDS.spec(None, None) == WorkerSpec(2, 2, 1, 1)
    assert "room for 2" in TWO_CARDS.shortfall(TWO_CARDS.spec((3, 3), None))


@pytest.mark.parametrize(
    ("share", "room"), [(0.6, 2), (0.5, 4), (0.4, 4), (0.3, 6), (1 / 3, 6), (0.25, 8), (2, 1)]
)
def test_shared_gpus_fit_card_by_card_and_ray_counts_the_same(share, room):
    assert TWO_CARDS.room(1, share) == room
    assert 2 // WorkerSpec(1, 1, 1, share).resources["GPU"] == room


def test_work_without_a_gpu_has_no_room_on_a_node_that_is_kept_for_gpus():
    capacity = Capacity([Node(4, 0), Node(48, 4, is_for_gpus=True)], autoscales=True)
    assert (capacity.room(1, 0), capacity.room(1, 1)) == (4, 4)


@pytest.mark.parametrize(("up", "share", "trials"), [(0, 1, 3), (12, 1, 3), (12, 0.5, 6)])
def test_a_sweep_holds_the_plans_gpus_and_no_more(up, share, trials, monkeypatch):
    from textnets.cluster import sweep

    capacity = Capacity([Node(96, up)], autoscales=True, most_gpus=3)
    monkeypatch.setattr(sweep, "current_capacity", lambda: capacity)
    spec = capacity.spec((1, 1), share)
    assert (
        sweep._Optuna._most_at_once(SimpleNamespace(spec=spec))
        == sweep.trials_at_once(spec)
        == trials
    )
    assert capacity.spec(None, share).most == (trials if up else 1)


def test_the_variable_is_the_default_of_the_option(monkeypatch):
    assert wanted_gpus() is None
    monkeypatch.setenv("TEXTNETS_GPUS_PER_WORKER", "0.5")
    assert (wanted_gpus(), wanted_gpus(0)) == (0.5, 0)
    for text in ("one", "-1", "1.5", "nan"):
        monkeypatch.setenv("TEXTNETS_GPUS_PER_WORKER", text)
        with pytest.raises(UserError, match="TEXTNETS_GPUS_PER_WORKER cannot be"):
            wanted_gpus()


@pytest.mark.parametrize(
    ("config", "instance", "expected"),
    [
        (None, "", False),
        (None, "pod-1", True),
        ("max_workers: 8", "", True),
        ("max_workers: 0", "i-1", False),
    ],
)
def test_how_a_node_knows_of_an_autoscaler(config, instance, expected, monkeypatch, tmp_path):
    from textnets.cluster.capacity import _launched_by_autoscaler

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_CLOUD_INSTANCE_ID", instance)
    if config:
        (tmp_path / "ray_bootstrap_config.yaml").write_text(config)
    assert _launched_by_autoscaler() == expected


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


def test_a_cluster_that_is_down_is_reported():
    from textnets.cluster.connection import _joined

    with pytest.raises(UserError, match="Cannot join"), _joined(f"127.0.0.1:{free_port()}"):
        pass


def test_model_files_on_one_nodes_disk_are_refused_beside_a_database(monkeypatch, tmp_path):
    monkeypatch.setenv("TEXTNETS_ARTIFACTS", str(tmp_path))
    monkeypatch.setattr(Store, "sqlite_files", {})  # as with a database server
    monkeypatch.setattr(
        "textnets.cluster.capacity.current_capacity", lambda: Capacity([Node(2, 0)] * 2, False)
    )
    with pytest.raises(UserError, match=r"TEXTNETS_ARTIFACTS.*on one node's disk"):
        require_shared_store(Store.open(), "not-yet-trained")


@pytest.mark.parametrize(("limit", "threads"), [("3", 3), ("64", 8), ("", 8)])
def test_a_workers_threads_can_be_limited(limit, threads, monkeypatch):
    monkeypatch.setenv("TEXTNETS_THREADS", limit)
    spec = LAPTOP.spec(None, None)
    monkeypatch.setenv("TEXTNETS_THREADS", "1")  # A worker's own environment has no say.
    assert (spec.threads, spec.resources) == (threads, {"CPU": 8})
