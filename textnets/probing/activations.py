"""Unit activations for documents and for sampled bytes, from one pass over the text."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textnets.bundle import Model, with_units
from textnets.features.ragged import byte_rows
from textnets.models.char_lm import CharLM
from textnets.models.lm_inference import CHUNK, read_documents
from textnets.models.unit_classifier import DocumentPool
from textnets.probing.documents import Document

Features = dict[str, np.ndarray]  # (rows, units), by the name of the feature


@dataclass(frozen=True)
class Activations:
    of_documents: Features
    of_bytes: Features

    @classmethod
    def joined(
        cls, parts: Sequence["Activations"], document_rows: np.ndarray, byte_rows: np.ndarray
    ) -> "Activations":
        """The parts end to end, and of that the given rows."""

        def join(features: list[Features], rows: np.ndarray) -> Features:
            return {name: np.concatenate([f[name] for f in features])[rows] for name in features[0]}

        return cls(
            join([part.of_documents for part in parts], document_rows),
            join([part.of_bytes for part in parts], byte_rows),
        )


def extract(
    model: Model, documents: Sequence[Document], positions: Sequence[np.ndarray]
) -> Activations:
    """`positions` lists, for each document, the bytes after which to record the state."""
    network = with_units(model)
    if not isinstance(network, CharLM):
        return Activations({"pooled_channels": model.embed(d.raw for d in documents)}, {})
    framed = byte_rows(document.framed for document in documents)
    owner = np.repeat(np.arange(len(documents)), list(map(len, positions)))
    position = np.concatenate(positions).astype(np.int64)
    cell, hidden = np.zeros((2, len(position), network.num_units), np.float32)
    pool = DocumentPool(framed, network.num_units)
    for chunk in read_documents(network, framed):
        pool.add(chunk)
        lane = np.full(len(documents), -1)
        lane[chunk.rows] = np.arange(len(chunk.rows))
        here = (position // CHUNK == chunk.start // CHUNK) & (lane[owner] >= 0)
        at = position[here] - chunk.start, lane[owner[here]]
        cell[here], hidden[here] = chunk.cells[at].cpu(), chunk.hiddens[at].float().cpu()
    pooled: Features = {name: features.numpy() for name, features in pool.features().items()}
    return Activations(pooled, {"cell": cell, "hidden": hidden})
