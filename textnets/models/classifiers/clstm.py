"""The thesis's convolutional LSTM: convolutions along a document vector, then an LSTM."""

from dataclasses import dataclass, field
from typing import Literal, cast

import torch
from torch import Tensor, nn

from textnets.kernels import reference
from textnets.kernels.vendor_lstm import vendor_lstm
from textnets.models.classifier import Classifier
from textnets.models.kinds import Kind
from textnets.models.tasks import LABEL


@dataclass(frozen=True)
class CLSTMSettings:
    kind: Literal["clstm"] = "clstm"
    channels: int = field(default=64, metadata={"ge": 1})
    kernel_size: int = field(default=5, metadata={"ge": 1})
    num_units: int = field(default=128, metadata={"ge": 1})


class CLSTM(Classifier):
    def __init__(self, settings: CLSTMSettings, classes: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential()
        for inputs in (1, settings.channels):
            conv = nn.Conv1d(inputs, settings.channels, settings.kernel_size, padding="same")
            # A document vector's entries are small, and torch's default biases would drown them.
            nn.init.kaiming_normal_(conv.weight)
            nn.init.zeros_(cast(Tensor, conv.bias))
            self.encoder += nn.Sequential(conv, nn.ReLU(), nn.MaxPool1d(2, ceil_mode=True))
        self.lstm = nn.LSTM(settings.channels, settings.num_units)
        self.output = nn.Linear(settings.num_units, classes)

    def implementations(self, device: torch.device) -> list[str]:
        return ["cuDNN LSTM" if device.type == "cuda" else "oneDNN LSTM"]

    def forward(self, vectors: Tensor) -> Tensor:
        lstm = reference.lstm if self.implementation == reference.NAME else vendor_lstm
        hidden, cell = vectors.new_zeros(2, len(vectors), self.lstm.hidden_size)
        encoded = self.encoder(vectors[:, None]).permute(2, 0, 1)
        hiddens, _ = lstm(encoded, hidden, cell, list(self.lstm.parameters()))
        return self.output(hiddens[-1])[..., None]


KINDS = [
    Kind(
        "clstm",
        CLSTMSettings,
        build=lambda settings, _featurizer, classes: CLSTM(settings, classes),
        task=LABEL,
        reads=("tfidf", "word2vec", "encoder"),
        recipe={  # Glaser 2018
            "train.batch_size": 512,
            "train.epochs": 100,
            "train.lr": 0.01,
            "train.schedule": "steps",
        },
        small_settings={"model.channels": 16, "model.num_units": 32, "train.batch_size": 32},
        doctor_settings={"features.kind": "word2vec", "model.channels": 16, "model.num_units": 32},
    )
]
