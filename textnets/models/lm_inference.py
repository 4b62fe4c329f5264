"""Running a language model over whole documents, each from a fresh state."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.features.ragged import Ragged
from textnets.kernels.recurrence import recur
from textnets.models.lm_network import CharLM

CHUNK = 32
LANES = 128


class Chunk(NamedTuple):
    """The states of some documents after each byte from `start` on."""

    rows: np.ndarray  # which documents
    start: int
    remaining: Tensor  # (rows): each document's bytes from `start` to its end
    following: Tensor  # (time, rows): the next byte, or -1 where there is none
    hiddens: Tensor  # (time, rows, units); past a document's end these mean nothing
    cells: Tensor


@torch.no_grad()
def read_documents(model: CharLM, documents: Ragged) -> Iterator[Chunk]:
    """A lane takes one document and drops out at its end, so little work goes on padding."""
    weights = model.cell_weights().for_products()
    device, lengths = model.bias.device, documents.lengths
    longest_first = np.argsort(-lengths, kind="stable")
    for first in range(0, len(documents), LANES):
        rows = longest_first[first : first + LANES]
        hidden, cell = model.initial_state(len(rows))
        for start in range(0, lengths[rows[0]], CHUNK):
            rows = rows[lengths[rows] > start]
            positions = start + np.arange(CHUNK + 1)[:, None]
            inside = positions < lengths[rows]
            found = documents.values[np.where(inside, documents.offsets[rows] + positions, 0)]
            tokens = torch.from_numpy(np.where(inside, found.astype(np.int64), -1)).to(device)
            hiddens, cells = recur(
                tokens[:-1].clamp(min=0), hidden[: len(rows)], cell[: len(rows)], weights
            )
            hidden, cell = hiddens[-1], cells[-1]
            remaining = torch.from_numpy(lengths[rows] - start).to(device)
            yield Chunk(rows, start, remaining, tokens[1:], hiddens, cells)


@torch.no_grad()
def document_bits(model: CharLM, documents: Ragged) -> np.ndarray:
    """What each document costs to predict. Its first byte is given."""
    nats = np.zeros(len(documents))
    for chunk in read_documents(model, documents):
        logits = model.output(chunk.hiddens).flatten(0, 1)
        losses = F.cross_entropy(
            logits, chunk.following.flatten(), ignore_index=-1, reduction="none"
        )
        nats[chunk.rows] += losses.view(CHUNK, -1).double().sum(0).cpu().numpy()
    return nats / math.log(2)
