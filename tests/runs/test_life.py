"""No run stays `running` after it has ended."""

import pytest
import torch

import textnets
from tests.support import SMALL_LM, opened_run, train_until
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.registry.store import Store
from textnets.registry.tracking import Tracker
from textnets.runs.life import owning, running
from textnets.runs.record import Status
from textnets.thesis.study import _Cell, _run_cell

SHORT = SMALL_LM | {"train.max_steps": 4, "train.checkpoint_every": 2}


@pytest.mark.parametrize(
    ("error", "status", "in_mlflow"),
    [(ValueError, "failed", "FAILED"), (KeyboardInterrupt, "interrupted", "KILLED")],
)
def test_an_error_ends_a_run_in_its_folder_and_in_mlflow(error, status, in_mlflow, corpus):
    run = opened_run("char-lstm", corpus, SHORT, name="ending")
    tracker = Tracker(Store.open(), run.folder)
    with pytest.raises(error), running(run.folder, run.record, tracker):
        assert run.folder.record().status == "running"
        raise error
    assert run.folder.record().status == status
    assert tracker.store.client.get_run(tracker.run_id).info.status == in_mlflow


def test_the_next_run_of_a_name_ends_a_killed_one_and_not_a_living_one(corpus):
    for name, expected in (
        ("killed", ("interrupted", "KILLED")),
        ("alive", ("running", "RUNNING")),
    ):
        train_until(run := opened_run("char-lstm", corpus, SHORT, name=name), 2)
        run.folder.update(status=Status.RUNNING)
        (tracker := Tracker(Store.open(), run.folder)).sync()
        with owning(run.folder.location if name == "alive" else run.folder.storage):
            textnets.train("char-lstm", corpus, name, settings=SHORT)
        in_mlflow = tracker.store.client.get_run(tracker.run_id).info.status
        assert (run.folder.record().status, in_mlflow) == expected


def test_a_cell_of_the_thesis_ends(corpus):
    cell = _Cell("reviews", Corpus.open(corpus), Space.of_recipe("naive-bayes", {}), None, 50)
    run = opened_run("naive-bayes", corpus, {})
    assert _run_cell(cell, run, 1, torch.device("cpu"))[1].rows == 50
    assert run.folder.record().status == "finished"
