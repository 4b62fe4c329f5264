"""The LSTM one step at a time, so that any layer's state can be changed on the way."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textnets.kernels.recurrence import tabulate
from textnets.kernels.reference import cell_step
from textnets.models.byte_generator import ByteGenerator, ByteStep
from textnets.models.lstm.inference import site_parts
from textnets.models.lstm.network import CharLM
from textnets.models.lstm.words import ENDS_WORD
from textnets.models.probeable import Edit


class _Stepper:
    def __init__(self, network: CharLM, count: int, edit: Edit | None) -> None:
        self.network, self.first_layer = network, tabulate(network.embedding, *network.matrices())
        self.matrices = [layer.matrices() for layer in network.layers]
        layers = (x.split(network.num_units, 1) for x in network.initial_state(count))
        self.states = list(zip(*layers, strict=True))
        self.site, self.layer = site_parts(network, edit.site) if edit else ("", 0)
        self.change = lambda x: edit.change(x[:, None])[:, 0] if edit else x
        self.previous = np.zeros(count, int)

    def __call__(self, tokens: Tensor) -> Tensor:
        """Reads one byte of each text, and returns the logits of the next."""
        device, summed = self.network.device, torch.zeros_like(self.states[0][0])
        for layer, (hidden, cell) in enumerate(self.states):
            site = self.site if layer == self.layer else ""
            rows = slice(None) if layer else tokens.to(device)
            weights = tabulate(summed, *self.matrices[layer]) if layer else self.first_layer
            change_cell = self.change if site == "cell" else None
            hidden, cell = cell_step(rows, hidden, cell, weights, change_cell)
            if site == "word":
                ended = torch.from_numpy(ENDS_WORD[self.previous, tokens.numpy()]).to(device)
                hidden = torch.where(ended[:, None], self.change(hidden), hidden)
            hidden = self.change(hidden) if site == "hidden" else hidden
            self.states[layer], summed = (hidden, cell), summed + hidden
        self.previous = tokens.numpy()
        return self.network.output(summed)


@dataclass(frozen=True)
class LSTMGenerator(ByteGenerator):
    network: CharLM

    def stepper(self, count: int, edit: Edit | None) -> ByteStep:
        return _Stepper(self.network, count, edit)
