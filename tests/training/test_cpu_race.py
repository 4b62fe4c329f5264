from dataclasses import replace

import pytest
import torch

from tests.support import CPU_LSTM, ONE_CPU, SMALL_CLASSIFIER, SMALL_LM, opened_run
from textnets.kernels.compiled import library
from textnets.kernels.window import INT16, STOCK
from textnets.training import cpu_race

FEW_STEPS = {"train.max_steps": 2, "train.checkpoint_every": 1}
PORTABLE = "hand-written backward"


@pytest.fixture
def seconds(monkeypatch, tmp_path):
    """Each candidate's time, on a processor with bf16. Any other candidate takes 0.5."""
    times, real = {}, cpu_race._step_seconds

    def timed(gradients, implementation):
        real(gradients, implementation)
        return times.get((gradients.group.dtype, implementation), 0.5)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cpu_race, "_step_seconds", timed)
    monkeypatch.setattr(cpu_race, "cpu_has_bf16", lambda: True)
    monkeypatch.setattr(cpu_race, "LEAST_PARAMETERS", 0)
    return times


def first_hardware(run):
    first, *reports = run.job.run(run.folder.checkpoints, ONE_CPU)
    assert reports[-1].step == 2 and reports[-1].validated
    return first.hardware


def chosen(corpus, kind="char-lstm", settings=SMALL_LM):
    hardware = first_hardware(opened_run(kind, corpus, settings | FEW_STEPS))
    return hardware.precision, hardware.kernel_path


@pytest.mark.parametrize(
    ("fastest", "time", "asked", "expected"),
    [
        ((torch.bfloat16, STOCK), 0.3, "auto", ("bfloat16", STOCK)),
        ((torch.float32, PORTABLE), 0.3, "auto", ("float32", PORTABLE)),
        ((torch.bfloat16, STOCK), 0.49, "auto", ("float32", CPU_LSTM)),
        ((torch.bfloat16, STOCK), 0.3, "float32", ("float32", CPU_LSTM)),
    ],
)
def test_the_clearly_fastest_candidate_is_used(fastest, time, asked, expected, seconds, corpus):
    seconds[fastest] = time
    assert chosen(corpus, settings=SMALL_LM | {"train.precision": asked}) == expected


def test_only_kinds_that_learn_as_well_in_bf16_may_take_it(seconds, corpus):
    seconds[torch.bfloat16, "fused dense blocks"] = seconds[torch.bfloat16, "stock PyTorch"] = 0.1
    small = {"model.blocks": 1, "model.layers": 1, "train.batch_size": 8}
    assert chosen(corpus, "densenet", small) == ("bfloat16", "fused dense blocks")
    assert chosen(corpus, "token-densenet", SMALL_CLASSIFIER) == ("float32", "stock PyTorch")


def test_a_machine_keeps_its_choice_and_so_does_a_run_that_moves(
    seconds, corpus, monkeypatch, tmp_path
):
    seconds[torch.float32, PORTABLE] = 0.3
    began = first_hardware(opened_run("char-lstm", corpus, SMALL_LM | FEW_STEPS))
    seconds[torch.bfloat16, STOCK] = 0.1
    assert chosen(corpus) == ("float32", PORTABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    run = opened_run("char-lstm", corpus, SMALL_LM | FEW_STEPS)
    assert first_hardware(replace(run, job=replace(run.job, began_on=began))) == began
    assert chosen(corpus) == ("bfloat16", STOCK)


@pytest.mark.skipif(not library.uses_int16(), reason="needs gcc and AVX2")
def test_int16_is_taken_only_where_it_is_allowed_and_can_run(seconds, corpus, monkeypatch):
    seconds[torch.float32, INT16] = 0.3
    began = first_hardware(opened_run("char-lstm", corpus, SMALL_LM | FEW_STEPS))
    assert (began.precision, began.kernel_path) == ("int16", INT16)
    assert chosen(corpus, settings=SMALL_LM | {"train.precision": "float32"})[0] == "float32"
    small = {"model.blocks": 1, "model.layers": 1, "train.precision": "int16"}
    assert chosen(corpus, "densenet", small | {"train.batch_size": 8})[0] == "float32"
    monkeypatch.setattr(library, "why_not_compiled", lambda: "no compiler")
    run = opened_run("char-lstm", corpus, SMALL_LM | FEW_STEPS)
    moved = first_hardware(replace(run, job=replace(run.job, began_on=began)))
    assert (moved.precision, moved.kernel_path) == ("float32", STOCK)
