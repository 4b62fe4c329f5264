import pytest

import textnets
from tests.support import (
    SMALL_LM,
    opened_run,
    same_weights,
    train_until,
    trained_here,
)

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
