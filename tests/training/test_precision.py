import pytest

import textnets
from tests.support import (
    CPU_LSTM,
    ONE_CPU,
    SMALL_CLASSIFIER,
    SMALL_LM,
    opened_run,
    same_weights,
    train_until,
    trained_here,
)

FEW_STEPS = {"train.max_steps": 2, "train.checkpoint_every": 1}


@pytest.mark.parametrize(
    ("kind", "settings", "has_amx", "expected"),
    [
        ("char-lstm", SMALL_LM, True, ("bfloat16", "hand-written backward")),
        ("char-lstm", SMALL_LM, False, ("float32", CPU_LSTM)),
        ("char-lstm", SMALL_LM | {"train.precision": "float32"}, True, ("float32", CPU_LSTM)),
        (
            "densenet",
            {"model.blocks": 1, "model.layers": 1, "train.batch_size": 8},
            True,
            ("bfloat16", "fused dense blocks"),
        ),
        ("token-densenet", SMALL_CLASSIFIER, True, ("float32", "stock PyTorch")),
    ],
)
def test_auto_is_bf16_only_where_it_gains(kind, settings, has_amx, expected, corpus, monkeypatch):
    monkeypatch.setattr("textnets.training.worker_group.cpu_has_amx", lambda: has_amx)
    run = opened_run(kind, corpus, settings | FEW_STEPS)
    first, *reports = run.job.run(run.folder.checkpoints, ONE_CPU)
    assert (first.hardware.precision, first.hardware.kernel_path) == expected
    assert reports[-1].step == 2 and reports[-1].validated


IN_BF16 = SMALL_LM | {"train.precision": "bf16", "train.max_steps": 24, "train.checkpoint_every": 8}


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
def test_a_run_in_bf16_resumes_exactly(kind, corpus):
    whole, _, folder = trained_here(kind, corpus, IN_BF16)
    resumed = trained_here(kind, corpus, IN_BF16, pause_at=8)[0]
    in_float32 = trained_here(kind, corpus, IN_BF16 | {"train.precision": "float32"})[0]
    assert same_weights(whole, resumed) and not same_weights(whole, in_float32)
    assert folder.record().status == "finished"


@pytest.mark.integration
def test_two_workers_in_bf16_go_on_as_one_would(ray_session, corpus):
    alone = trained_here("char-lstm", corpus, IN_BF16)[0].info["metrics"]["val_bits_per_byte"]
    train_until(begun := opened_run("char-lstm", corpus, IN_BF16, name="in-bf16"), 8)
    result = textnets.train(
        "char-lstm", corpus, "in-bf16", settings=IN_BF16, workers=2, resume=True
    )
    hardware = begun.folder.record().hardware
    assert (result["resumed_from_step"], hardware.workers, hardware.precision) == (8, 2, "bfloat16")
    assert result["metrics"]["val_bits_per_byte"] == pytest.approx(alone, abs=0.02)
