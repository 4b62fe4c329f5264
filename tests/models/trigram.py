"""A language model that is no LSTM. `test_kinds.py` adds this one file to a copy of the package."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from textnets.models.byte_units import ByteUnits
from textnets.models.kinds import Kind
from textnets.models.language_model import LanguageModel
from textnets.models.tasks import NEXT_BYTE


@dataclass(frozen=True)
class TrigramSettings:
    kind: Literal["trigram"] = "trigram"
    width: int = 16


class Trigram(LanguageModel):
    """Its state is the byte before."""

    def __init__(self, width):
        super().__init__()
        self.latest, self.before = nn.Embedding(256, width), nn.Embedding(256, width)
        self.output = nn.Linear(width, 256)

    def initial_state(self, batch):
        return (torch.zeros(batch, dtype=torch.long, device=self.device),)

    def hidden_states(self, tokens, state):
        before = torch.cat([state[0][None], tokens[:-1]])
        return (self.latest(tokens) + self.before(before)).tanh(), (tokens[-1],)


KINDS = [
    Kind(
        "trigram",
        TrigramSettings,
        build=lambda settings, _inputs, _classes: Trigram(settings.width),
        task=NEXT_BYTE,
        reads=(),
        recipe={"train.lr": 0.05, "train.seq_length": 16},
        probeable=ByteUnits,
    )
]
