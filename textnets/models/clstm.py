"""The thesis's convolutional LSTM: convolutions along a document vector, then an LSTM."""

from dataclasses import dataclass, field
from typing import Literal, cast

from torch import Tensor, nn

from textnets.models.classifier import Classifier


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

    def forward(self, vectors: Tensor) -> Tensor:
        hiddens, _ = self.lstm(self.encoder(vectors[:, None]).permute(2, 0, 1))
        return self.output(hiddens[-1])[..., None]
