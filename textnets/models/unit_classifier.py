"""A language model's state as a document's features, and a linear classifier on top of them."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.ragged import Ragged
from textnets.models.classifier import Classifier
from textnets.models.linear import load_linear
from textnets.models.lm_inference import CHUNK, Chunk, read_documents
from textnets.models.lm_network import CharLM

Pooling = Literal["last_cell", "mean_hidden"]


class DocumentPool:
    """Folds chunks of states into one vector for each document, both ways."""

    def __init__(self, documents: Ragged, units: int) -> None:
        self.lengths = torch.from_numpy(documents.lengths)[:, None]
        self.last_cell, self.hidden_sum = torch.zeros(2, len(documents), units)

    def add(self, chunk: Chunk) -> None:
        remaining = chunk.remaining
        inside = torch.arange(CHUNK, device=remaining.device)[:, None] < remaining
        hiddens = chunk.hiddens if inside.all() else chunk.hiddens * inside[..., None]
        self.hidden_sum[chunk.rows] += hiddens.sum(0).float().cpu()
        last = chunk.cells[remaining.clamp(max=CHUNK) - 1, np.arange(len(remaining))]
        self.last_cell[chunk.rows] = last.float().cpu()

    def features(self) -> dict[Pooling, Tensor]:
        return {"last_cell": self.last_cell, "mean_hidden": self.hidden_sum / self.lengths}


def document_units(model: CharLM, documents: Ragged) -> dict[Pooling, Tensor]:
    pool = DocumentPool(documents, model.num_units)
    for chunk in read_documents(model, documents):
        pool.add(chunk)
    return pool.features()


class UnitClassifier(Classifier):
    def __init__(self, reader: CharLM, pooling: Pooling, classes: int) -> None:
        super().__init__()
        self.reader, self.pooling = reader, pooling
        self.output = nn.Linear(reader.num_units, classes)

    def fit_to(
        self,
        weights: tuple[np.ndarray, np.ndarray],
        validation: tuple[np.ndarray, np.ndarray],
        log_odds: np.ndarray,
    ) -> None:
        """Takes a fitted layer, calibrates it on units and labels, and then shifts its odds."""
        load_linear(self.output, *weights)
        units, labels = map(torch.from_numpy, validation)
        self.calibrate(self.output(units)[..., None], labels)
        self.output.bias.data += torch.from_numpy(log_odds).float() / self.mix

    def forward(self, documents: Ragged) -> Tensor:
        units = document_units(self.reader, documents)[self.pooling]
        return self.output(units.to(self.mix.device))[..., None]
