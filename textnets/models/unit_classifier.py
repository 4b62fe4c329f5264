"""A language model's state as a document's features, and a linear classifier on top of them."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.ragged import Ragged
from textnets.models.classifier import Classifier
from textnets.models.linear import load_linear
from textnets.models.lm_inference import CHUNK, Chunk, read_documents, site_name
from textnets.models.lm_network import CharLM

Pooling = Literal["last_cell", "mean_hidden"]


class DocumentPool:
    """Folds chunks of states into one vector for each document and layer, both ways."""

    def __init__(self, model: CharLM, documents: Ragged) -> None:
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


def document_units(model: CharLM, documents: Ragged) -> dict[str, Tensor]:
    pool = DocumentPool(model, documents)
    for chunk in read_documents(model, documents):
        pool.add(chunk)
    return pool.features()


class UnitClassifier(Classifier):
    def __init__(self, reader: CharLM, pooling: str, classes: int) -> None:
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
