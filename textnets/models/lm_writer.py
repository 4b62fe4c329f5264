"""The byte-level language model one step at a time, so that its state can be changed on the way."""

import codecs
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.corpus.framing import PREFIX, frame_cleaned
from textnets.features.ragged import byte_rows
from textnets.io.unicode import encodable
from textnets.kernels.recurrence import tabulate
from textnets.kernels.reference import cell_step
from textnets.models.byte_words import ENDS_WORD
from textnets.models.lm_inference import document_bits, site_parts
from textnets.models.lm_network import CharLM
from textnets.models.probeable import Edit

PRINTABLE = slice(32, 127)
PROMOTED = 5


def draw(logits: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    logits = logits.double().cpu()
    noise = -torch.empty_like(logits).exponential_(generator=generator).log()
    return (logits + temperature * noise).argmax(1)  # Gumbel's trick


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
class ByteWriter:
    network: CharLM

    @torch.no_grad()
    def write(
        self, prompt: str, length: int, temperature: float, seed: int, count: int, edit: Edit | None
    ) -> list[str]:
        step, generator = _Stepper(self.network, count, edit), torch.Generator().manual_seed(seed)
        for byte in (PREFIX + encodable(prompt)).encode():
            logits = step(torch.full((count,), byte))
        sampled = torch.zeros(count, length, dtype=torch.long)
        for position in range(length):
            sampled[:, position] = draw(logits, temperature, generator)
            logits = step(sampled[:, position])
        # The incremental decoder leaves out a character that the length cut in half.
        decoder = codecs.getincrementaldecoder("utf-8")
        return [decoder("replace").decode(bytes(row)) for row in sampled.tolist()]

    @torch.no_grad()
    def bits(self, texts: Sequence[str], edit: Edit | None = None) -> tuple[np.ndarray, np.ndarray]:
        documents = byte_rows(map(frame_cleaned, texts))
        if edit is None:
            return document_bits(self.network, documents), documents.lengths - 1
        rows = [torch.tensor(row).long() for row in documents.rows(range(len(texts)))]
        tokens = nn.utils.rnn.pad_sequence(rows, padding_value=-1)
        step = _Stepper(self.network, len(texts), edit)
        logits = torch.stack([step(column.clamp(min=0)) for column in tokens[:-1]]).cpu()
        nats = F.cross_entropy(logits.mT, tokens[1:], ignore_index=-1, reduction="none").sum(0)
        return nats.numpy() / math.log(2), documents.lengths - 1

    @torch.no_grad()
    def promoted_by(self, site: str, directions: Tensor) -> list[list[str]]:
        weight = self.network.output.weight[PRINTABLE]
        best = (directions.to(weight) @ weight.T).topk(PROMOTED).indices + PRINTABLE.start
        return [list(map(chr, row)) for row in best.tolist()]
