"""A language model over bytes, as training, evaluation and the probe see it.

A new one implements `initial_state` and `hidden_states`, and names `ByteUnits` as its `probeable`.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.ragged import Ragged
from textnets.models.network import INFERENCE_ROWS, Network

State = tuple[Tensor, ...]  # Each part has one row for each text of the batch.
WINDOW_BYTES = 64


class LanguageModel(Network):
    output: nn.Linear  # from a hidden state to the logits of the next byte
    state_names: tuple[str, ...] = ("state",)  # of the state's parts, in a checkpoint

    def initial_state(self, batch: int) -> State:
        raise NotImplementedError

    def hidden_states(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """(time, batch, units) after each of `tokens` (time, batch), and the state to carry on."""
        raise NotImplementedError

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        hiddens, state = self.hidden_states(tokens, state)
        return self.output(self.record("hidden", hiddens)), state

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs.flatten(0, 1), targets.flatten(), reduction="sum")

    @torch.no_grad()
    def read(self, documents: Ragged) -> Iterator[tuple[int, Tensor]]:
        """Each document's number and hidden states (bytes, units), read from a fresh state."""
        by_length = np.argsort(documents.lengths, kind="stable").tolist()
        for start in range(0, len(by_length), INFERENCE_ROWS):
            chosen = by_length[start : start + INFERENCE_ROWS]
            rows = [torch.tensor(row).long() for row in documents.rows(chosen)]
            state, parts = self.initial_state(len(rows)), []
            for window in nn.utils.rnn.pad_sequence(rows).to(self.device).split(WINDOW_BYTES):
                hiddens, state = self.hidden_states(window, state)
                parts.append(hiddens)
            whole = torch.cat(parts)
            yield from ((n, whole[: len(rows[at]), at]) for at, n in enumerate(chosen))

    @torch.no_grad()
    def document_bits(self, documents: Ragged) -> np.ndarray:
        """What each document costs to predict. Its first byte is given."""
        nats = np.zeros(len(documents))
        for number, hiddens in self.read(documents):
            following = torch.tensor(documents[number][1:]).long().to(self.device)
            nats[number] = F.cross_entropy(self.output(hiddens[:-1]), following, reduction="sum")
        return nats / math.log(2)
