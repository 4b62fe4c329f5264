"""Training on several nodes, which processes with different names for their machine stand for."""

import contextlib
import itertools
import pickle

import pytest
import torch
from ray import cloudpickle

from tests.support import ONE_CPU, SMALL_LM, opened_run, same_tensors
from textnets.io.storage import Location
from textnets.training.checkpoints import Checkpoints
from textnets.training.communication import local_steps_for, waiting_seconds
from textnets.training.learner import recorded_local_steps, section
from textnets.training.outer_steps import OuterOptimizer
from textnets.training.worker_group import WorkerGroup

NODES = "aab"  # So the first node has DDP inside it.
STEPS = {"train.max_steps": 30, "train.checkpoint_every": 11, "train.local_steps": 4}
DENSENET = {"model.blocks": 1, "model.layers": 1, "features.max_features": 32}
KILLED_AT = 17  # between two outer steps, after a checkpoint at which the changes were travelling


@pytest.mark.parametrize(
    ("step", "exchange", "steps", "expected"),
    [
        (0.1, 0.01, 10_000, 1),
        (0.1, 0.03, 10_000, 8),
        (0.06, 0.33, 2000, 16),
        (0.06, 1.3, 2000, 64),
        (0.06, 9, 130, 8),
        (0.06, 9, 20, 1),
    ],
)
def test_nodes_meet_as_seldom_as_the_link_needs_and_the_run_allows(step, exchange, steps, expected):
    assert local_steps_for(step, exchange, steps) == expected


def test_nodes_wait_only_for_what_their_local_steps_cannot_hide():
    assert waiting_seconds(0.1, 0.01, 10_000) == 0.01
    assert waiting_seconds(0.06, 0.33, 2000) == 0
    assert waiting_seconds(0.06, 9, 130) == pytest.approx((4.5 - 2 * 0.06) / 8)


def test_what_a_node_learns_while_its_change_travels_is_kept():
    outer, seen = OuterOptimizer([weight := torch.zeros(1)], ONE_CPU._with(nodes=4), 4), []
    for step in range(1, 5):
        weight += 1
        outer.after(step)
        seen.append(weight.item())
    assert seen == [1, 2, 3, 1.5 * 3 + 1] and outer.shared == 1.5 * 3  # The momentum is a half.


def run_until(job, folder, group, step=None):
    with contextlib.closing(job.run(Checkpoints(Location.of(folder)), group)) as reports:
        return list(itertools.takewhile(lambda report: report.step != step, reports))


def train_as_one_of_three(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=3
    )
    group, sent = WorkerGroup(torch.device("cpu"), node=NODES[rank]), []
    all_reduce = torch.distributed.all_reduce

    def counting(tensor, group=None, **options):
        sent.append(tensor.numel() * (group is None))
        return all_reduce(tensor, group=group, **options)

    torch.distributed.all_reduce = counting
    for name, job in pickle.loads((folder / "jobs").read_bytes()).items():
        sent.clear()
        for own, step in (("whole", None), ("killed", KILLED_AT), ("killed", None)):
            run_until(job, folder / name / own, group, step)
            group.from_each(None)  # The checkpoint is whole before anyone reads it.
        (folder / name / f"largest-{rank}").write_text(str(max(sent)))


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    jobs = {
        "lstm": opened_run("char-lstm", corpus, SMALL_LM | STEPS).job,
        "ddp": opened_run("char-lstm", corpus, SMALL_LM | STEPS | {"train.local_steps": 1}).job,
        "densenet": opened_run("densenet", corpus, DENSENET | STEPS | {"train.batch_size": 12}).job,
    }
    (folder / "jobs").write_bytes(cloudpickle.dumps(jobs))
    torch.multiprocessing.spawn(train_as_one_of_three, (folder,), nprocs=3)
    return folder, jobs


def latest(folder):
    return Checkpoints(Location.of(folder)).latest()


@pytest.mark.integration
@pytest.mark.parametrize("name", ["lstm", "ddp", "densenet"])
def test_a_run_that_is_killed_between_outer_steps_ends_with_the_same_weights(trained, name):
    (history, whole), (_, killed) = (latest(trained[0] / name / x) for x in ("whole", "killed"))
    assert history[-1].step == 30 and same_tensors(whole, killed)
    assert bool(section("outer", whole)) == (name != "ddp")


@pytest.mark.integration
def test_local_steps_learn_about_as_ddp_does_and_muon_stays_inside_a_node(trained):
    folder = trained[0]
    local, ddp = (latest(folder / x / "whole")[0][-1].metrics for x in ("lstm", "ddp"))
    assert local["val_bits_per_byte"] < ddp["val_bits_per_byte"] + 0.3 < 5
    # Beside DDP's own gradients, nothing larger than the carried state crosses between nodes.
    assert int((folder / "ddp/largest-0").read_text()) == 8 * 32


@pytest.mark.integration
def test_a_checkpoint_records_the_choice_and_one_worker_can_go_on_from_it(trained):
    folder, jobs = trained
    state, three = latest(folder / "lstm/whole")[1], ONE_CPU._with(size=3, nodes=2)
    assert (recorded_local_steps(state, three), recorded_local_steps(state, ONE_CPU)) == (4, None)
    first, *_, last = run_until(jobs["lstm"].with_steps(40), folder / "lstm/killed", ONE_CPU)
    assert (first.hardware.local_steps, last.step) == (1, 40)
