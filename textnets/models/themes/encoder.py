"""What themes ask of the model that they read through."""

from typing import TYPE_CHECKING, cast

import numpy as np

from textnets.models.huggingface.network import Pretrained
from textnets.models.themes.judge import Judge

if TYPE_CHECKING:
    from textnets.bundle import Model


class Encoder:
    def __init__(self, model: "Model") -> None:
        self.model = model

    def vectors(self, clauses: list[str]) -> np.ndarray:
        return self.model.encode(clauses)

    def log_odds(self, judge: Judge, clauses: list[str]) -> np.ndarray:
        return judge.log_odds(cast(Pretrained, self.model.network), clauses)


def encoder_of(themes: "Model") -> Encoder | None:
    return Encoder(themes.source) if themes.source else None
