import pytest

from tests.support import CPU_LSTM, ONE_CPU, SMALL_CLASSIFIER, SMALL_LM, opened_run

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
    monkeypatch.setattr("textnets.training.worker_group.cpu_gains_from_bf16", lambda: has_amx)
    run = opened_run(kind, corpus, settings | FEW_STEPS)
    first, *reports = run.job.run(run.folder.checkpoints, ONE_CPU)
    assert (first.hardware.precision, first.hardware.kernel_path) == expected
    assert reports[-1].step == 2 and reports[-1].validated
