"""The benchmark's standard workloads."""

from collections.abc import Mapping
from typing import Any

import torch

from textnets.bench.timing import benchmark
from textnets.config.recipes import load_settings
from textnets.errors import UserError, suggest

RECIPES = {"densenet": "densenet", "lstm": "char-lstm", "mlstm": "char-mlstm"}


def bench(model: str, settings: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    if model not in RECIPES:
        raise UserError(f"There is no benchmark of {model}. {suggest(model, RECIPES)}")
    gpu = torch.cuda.is_available()
    if model == "densenet":
        wide = settings.get("features.kind") == "tfidf"
        usual = {
            "features.kind": "word2vec",
            "train.batch_size": 512 if gpu else 16 if wide else 64,
        }
    else:
        units, batch, length = (1024, 128, 256) if gpu else (256, 64, 64)
        usual = {"model.num_units": units, "train.batch_size": batch, "train.seq_length": length}
    return benchmark(load_settings(RECIPES[model], usual | dict(settings)), seconds)
