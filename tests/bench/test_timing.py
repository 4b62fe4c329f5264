import itertools
from types import SimpleNamespace

import pytest

from textnets.bench import timing
from textnets.bench.workloads import WORKLOADS
from textnets.config.recipes import load_settings
from textnets.records import to_json

LM = {"model.num_units": 16, "train.batch_size": 6, "train.seq_length": 16}


@pytest.mark.parametrize(
    ("recipe", "overrides", "per_step"),
    [
        ("char-lstm", LM, 96),
        ("char-mlstm", LM, 96),
        ("char-lstm", LM | {"model.num_layers": 2, "train.precision": "bf16"}, 96),
        ("char-mlstm", LM | {"model.num_layers": 2}, 96),
        ("densenet", {"features.max_features": 16, "train.batch_size": 4}, 4),
    ],
)
def test_each_rate_comes_from_that_contenders_own_steps(recipe, overrides, per_step, monkeypatch):
    # A clock that ticks once a look, and twice more in each step of stock PyTorch.
    clock, stock_step = itertools.count(), timing._stock_step

    def slowed(*given):
        step = stock_step(*given)
        return lambda number: (step(number), next(clock), next(clock))

    monkeypatch.setattr(timing, "_stock_step", slowed)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    monkeypatch.setattr(timing, "cpu_has_bf16", lambda: recipe == "char-mlstm")
    workload = WORKLOADS[recipe.removeprefix("char-")]
    result = to_json(timing.benchmark(workload, load_settings(recipe, overrides), seconds=0))
    rates = [result[name]["per_second"] for name in ("ours", "baseline")]
    assert (rates, result["ratio"]) == ([per_step, per_step / 3], 3)
    assert result.get("share_of_limit") == (1 if recipe.startswith("char") else None)
