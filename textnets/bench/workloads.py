"""The benchmark's standard workloads."""

from collections.abc import Mapping
from typing import Any

import torch

from textnets.bench.timing import benchmark
from textnets.config.recipes import load_settings
from textnets.errors import UserError, suggest


def _densenet(gpu: bool, settings: Mapping[str, Any]) -> dict[str, Any]:
    wide = settings.get("features.kind") == "tfidf"
    return {"features.kind": "word2vec", "train.batch_size": 512 if gpu else 16 if wide else 64}


def _language_model(gpu: bool, _settings: Mapping[str, Any]) -> dict[str, Any]:
    units, batch, length = (1024, 128, 256) if gpu else (256, 64, 64)
    return {"model.num_units": units, "train.batch_size": batch, "train.seq_length": length}


# With Adam, which the stock models train with too.
WORKLOADS = {
    "densenet": ("densenet", _densenet),
    "lstm": ("paper-lstm", _language_model),
    "mlstm": ("paper-mlstm", _language_model),
}


def bench(workload: str, settings: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    if workload not in WORKLOADS:
        raise UserError(f"There is no benchmark of {workload}. {suggest(workload, WORKLOADS)}")
    recipe, sizes = WORKLOADS[workload]
    usual = sizes(torch.cuda.is_available(), settings)
    return benchmark(load_settings(recipe, usual | dict(settings)), seconds)
