import threading

import pytest
import torch

from tests.support import ONE_CPU, SMALL_LM, opened_run, same_tensors, train_until
from textnets.errors import RunError
from textnets.training.checkpoints import Checkpoints

STEPS = SMALL_LM | {"train.max_steps": 6, "train.checkpoint_every": 3}


def test_training_goes_on_while_a_checkpoint_is_written(corpus, monkeypatch):
    train_until(plain := opened_run("char-lstm", corpus, STEPS), 3)
    save, may_write = Checkpoints.save, threading.Event()
    monkeypatch.setattr(Checkpoints, "save", lambda *given: may_write.wait(60) and save(*given))
    run = opened_run("char-lstm", corpus, STEPS)
    reports = run.job.run(run.folder.checkpoints, ONE_CPU)
    next(report for report in reports if report.step == 5)
    assert not run.folder.checkpoints.history()
    may_write.set()
    reports.close()
    assert same_tensors(run.folder.checkpoints.latest()[1], plain.folder.checkpoints.latest()[1])


def test_a_failed_write_ends_the_run(corpus, monkeypatch):
    def fail(*_):
        raise RunError("No space.")

    monkeypatch.setattr(Checkpoints, "save", fail)
    with pytest.raises(RunError, match="No space"):
        train_until(opened_run("char-lstm", corpus, STEPS | {"train.max_steps": 3}))


def test_bf16_is_recorded_and_stays_near_float32(corpus):
    def hardware_and_state(precision):
        run = opened_run("char-lstm", corpus, STEPS | {"train.precision": precision})
        first, *_, last = run.job.run(run.folder.checkpoints, ONE_CPU)
        return first.hardware.precision, last.metrics["loss"], run.folder.checkpoints.latest()[1]

    (usual, exact, _), (name, loss, state) = map(hardware_and_state, ("auto", "bf16"))
    assert (usual, name) == ("float32", "bfloat16") and exact != loss == pytest.approx(
        exact, rel=0.02
    )
    assert {x.dtype for x in state.values()} == {torch.float32}
