"""Running a language model over whole documents, each from a fresh state."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.features.ragged import Ragged
from textnets.kernels.recurrence import recur, tabulate

if TYPE_CHECKING:
    from textnets.models.lstm.network import CharLM

CHUNK = 32
BATCH_ROWS = 128
_BYTES = np.arange(256)
IS_SPACE = _BYTES <= 0x20
_IS_LETTER = np.array([byte >= 0x80 or chr(byte).isalnum() for byte in range(256)])
_IS_MARK = ~IS_SPACE & ~_IS_LETTER
# From this byte on, UTF-8 begins punctuation, emoji and the scripts of East Asia.
_STANDS_ALONE = _BYTES >= 0xE2
# By (byte, next byte). A punctuation mark is a word of its own.
ENDS_WORD = _IS_MARK[:, None] | (_IS_LETTER[:, None] & (~_IS_LETTER | _STANDS_ALONE))


class Chunk(NamedTuple):
    """The states of some documents after each byte from `start` on."""

    rows: np.ndarray  # which documents
    start: int
    remaining: Tensor  # (rows): each document's bytes from `start` to its end
    following: Tensor  # (time, rows): the next byte, or -1 where there is none
    hiddens: Sequence[Tensor]  # by layer, (time, rows, units); past a text's end these mean nothing
    cells: Sequence[Tensor]
    summed: Tensor  # of the layers' hidden states: what the output reads


@torch.no_grad()
def read_documents(model: "CharLM", documents: Ragged) -> Iterator[Chunk]:
    """A document drops out of the batch at its end, so little work goes on padding."""
    first_layer = tabulate(model.embedding, *model.matrices()).for_products()
    upper = [layer.matrices() for layer in model.layers[1:]]
    device, lengths = model.bias.device, documents.lengths
    longest_first = np.argsort(-lengths, kind="stable")
    for first in range(0, len(documents), BATCH_ROWS):
        rows = longest_first[first : first + BATCH_ROWS]
        hiddens, cells = (x[None].split(model.num_units, 2) for x in model.initial_state(len(rows)))
        for start in range(0, lengths[rows[0]], CHUNK):
            rows = rows[lengths[rows] > start]
            positions = start + np.arange(CHUNK + 1)[:, None]
            inside = positions < lengths[rows]
            found = documents.values[np.where(inside, documents.offsets[rows] + positions, 0)]
            tokens = torch.from_numpy(np.where(inside, found.astype(np.int64), -1)).to(device)
            before = [
                (h[-1, : len(rows)], c[-1, : len(rows)])
                for h, c in zip(hiddens, cells, strict=True)
            ]
            states = [recur(tokens[:-1].clamp(min=0), *before[0], first_layer)]
            summed = states[0][0]
            for state, matrices in zip(before[1:], upper, strict=True):
                states.append(recur(None, *state, tabulate(summed, *matrices)))
                summed = summed + states[-1][0]
            hiddens, cells = zip(*states, strict=True)
            remaining = torch.from_numpy(lengths[rows] - start).to(device)
            yield Chunk(rows, start, remaining, tokens[1:], hiddens, cells, summed)


@torch.no_grad()
def document_bits(model: "CharLM", documents: Ragged) -> np.ndarray:
    """What each document costs to predict. Its first byte is given."""
    nats = np.zeros(len(documents))
    for chunk in read_documents(model, documents):
        logits = model.output(chunk.summed).flatten(0, 1)
        losses = F.cross_entropy(
            logits, chunk.following.flatten(), ignore_index=-1, reduction="none"
        )
        nats[chunk.rows] += losses.view(CHUNK, -1).double().sum(0).cpu().numpy()
    return nats / math.log(2)


def site_name(model: "CharLM", name: str, layer: int) -> str:
    """The last layer's sites have plain names, and the others' end in their number."""
    return name if layer == len(model.layers) - 1 else f"{name}.{layer}"


def site_parts(model: "CharLM", site: str) -> tuple[str, int]:
    name, _, layer = site.partition(".")
    return name, int(layer or len(model.layers) - 1)


class DocumentPool:
    """Folds chunks of states into one vector for each document and layer, both ways."""

    def __init__(self, model: "CharLM", documents: Ragged) -> None:
        self.model, self.lengths = model, torch.from_numpy(documents.lengths)[:, None]
        shape = len(model.layers), len(documents), model.num_units
        self.last_cell, self.hidden_sum = torch.zeros(2, *shape)

    def add(self, chunk: Chunk) -> None:
        remaining = chunk.remaining
        inside = torch.arange(CHUNK, device=remaining.device)[:, None] < remaining
        last = remaining.clamp(max=CHUNK) - 1, np.arange(len(remaining))
        for layer, (hiddens, cells) in enumerate(zip(chunk.hiddens, chunk.cells, strict=True)):
            hiddens = hiddens if inside.all() else hiddens * inside[..., None]
            self.hidden_sum[layer, chunk.rows] += hiddens.sum(0).float().cpu()
            self.last_cell[layer, chunk.rows] = cells[last].float().cpu()

    def features(self) -> dict[str, Tensor]:
        """By site."""
        pooled = {"last_cell": self.last_cell, "mean_hidden": self.hidden_sum / self.lengths}
        return {
            site_name(self.model, name, layer): units
            for name, layers in pooled.items()
            for layer, units in enumerate(layers)
        }


def word_bounds(framed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's first byte, and the byte after it."""
    after = np.flatnonzero(ENDS_WORD[framed[:-1], framed[1:]]) + 1
    visible = np.flatnonzero(~IS_SPACE[framed])
    return visible[np.searchsorted(visible, np.append(0, after)[:-1])], after
