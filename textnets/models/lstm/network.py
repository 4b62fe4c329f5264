"""A language model over bytes: layers of LSTM, or of Krause et al.'s multiplicative LSTM."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.ragged import Ragged
from textnets.formats import upgrade_lstm_weights
from textnets.kernels import reference
from textnets.kernels.window import LINEARS, Kernel, reference_window, window_implementations
from textnets.models.language_model import LanguageModel, State
from textnets.models.lstm.inference import document_bits
from textnets.models.lstm.supervised import SupervisedHead
from textnets.models.network import WEIGHTS, Network


@dataclass(frozen=True)
class CharLMSettings:
    kind: Literal["char-lstm", "char-mlstm"]
    num_units: int = field(default=512, metadata={"ge": 1})
    embedding_size: int = field(default=64, metadata={"ge": 1})
    num_layers: int = field(default=1, metadata={"ge": 1})
    supervise: Literal["sentiment", "label"] | None = None  # the concept that one unit is taught
    num_classes: int = field(default=2, metadata={"ge": 2})  # of that concept; follows the corpus


class Matrix(nn.Module):
    """An (in, out) matrix, optionally with weight norm on each output column."""

    def __init__(self, rows: int, columns: int, bound: float, normalised: bool) -> None:
        super().__init__()
        weight = torch.empty(rows, columns).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)
        self.gain = nn.Parameter(weight.norm(dim=0)) if normalised else None

    def forward(self) -> Tensor:
        if self.gain is None:
            return self.weight
        return self.weight * (self.gain * self.weight.square().sum(0).clamp(min=1e-12).rsqrt())


class Layer(nn.Module):
    def create_weights(self, inputs: int, units: int, multiplicative: bool) -> "Layer":
        self.multiplicative = multiplicative
        self.w_x = Matrix(inputs, 4 * units, units**-0.5, multiplicative)
        self.w_h = Matrix(units, 4 * units, units**-0.5, multiplicative)
        self.bias = nn.Parameter(torch.zeros(4 * units))
        if multiplicative:
            # Both keep their input's variance, so that m starts on the scale of h.
            self.w_mx = Matrix(inputs, units, (3 / inputs) ** 0.5, normalised=True)
            self.w_mh = Matrix(units, units, (3 / units) ** 0.5, normalised=True)
        return self

    def matrices(self) -> tuple[Tensor, ...]:
        plain = self.w_x(), self.bias, self.w_h()
        return (*plain, self.w_mx(), self.w_mh()) if self.multiplicative else plain


class CharLM(LanguageModel, Layer):
    """It is its own first layer. Each further one, like the output, reads the sum of the hidden
    states below it."""

    state_names = ("hidden", "cell")  # Each is (batch, the units of all layers side by side).

    def __init__(self, settings: CharLMSettings) -> None:
        super().__init__()
        units, inputs = settings.num_units, settings.embedding_size
        self.num_units = units
        self.embedding = nn.Parameter(torch.randn(256, inputs))
        self.create_weights(inputs, units, settings.kind == "char-mlstm")
        self.upper = nn.ModuleList(
            Layer().create_weights(units, units, self.multiplicative)
            for _ in range(settings.num_layers - 1)
        )
        self.output = nn.Linear(units, 256)
        self.supervised = (
            SupervisedHead(units, settings.num_classes) if settings.supervise else None
        )
        self._windows: dict[
            tuple[object, ...], Kernel
        ] = {}  # the implementation's, by layer and shape

    def load_files(self, files: Mapping[str, bytes]) -> None:
        self.load_state_dict(upgrade_lstm_weights(safetensors.torch.load(files[WEIGHTS])))

    def start_from(self, parent: Network, same_labels: bool) -> None:
        """The parent may have no supervised head, or one for another number of classes."""
        own = self.state_dict()
        fitting = {name: x for name, x in parent.state_dict().items() if x.shape == own[name].shape}
        self.load_state_dict(own | fitting)

    @property
    def layers(self) -> list[Layer]:
        return [module for module in self.modules() if isinstance(module, Layer)]

    def units_of(self, layer: int) -> slice:
        """Where a layer lies in a state."""
        return slice(layer * self.num_units, (layer + 1) * self.num_units)

    def hidden_matrices(self) -> list[Tensor]:
        return [module.weight for module in self.modules() if isinstance(module, Matrix)]

    def rates_beside_muon(self) -> dict[Tensor, float]:
        return dict.fromkeys(super().rates_beside_muon(), 2.0) | {self.embedding: 0.5}

    def initial_state(self, batch: int) -> State:
        hidden, cell = self.bias.new_zeros(2, batch, len(self.layers) * self.num_units)
        return hidden, cell

    def implementations(self, device: torch.device) -> list[str]:
        return list(window_implementations(device, self.multiplicative))

    def use_implementation(self, implementation: str) -> None:
        self.implementation, self._windows = implementation, {}

    def _window(self, inputs: tuple[Any, ...], key: tuple[object, ...]) -> Kernel:
        if self.implementation == reference.NAME:
            return reference_window
        if key not in self._windows:
            builders = window_implementations(self.device, self.multiplicative)
            self._windows[key] = builders[self.implementation or next(iter(builders))](inputs)
        return self._windows[key]

    def document_bits(self, documents: Ragged) -> np.ndarray:
        return document_bits(self, documents)

    def hidden_states(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        below: Tensor = self.embedding
        ends = []
        for number, layer in enumerate(self.layers):
            own = (x[:, self.units_of(number)] for x in state)
            inputs = (None if number else tokens, *own, below, *layer.matrices())
            hiddens, cell = self._window(inputs, (number, tokens.shape, tokens.device))(*inputs)
            below = below + hiddens if number else hiddens
            ends.append((hiddens[-1].detach(), cell.detach()))
        # Copies, because a CUDA graph writes its next window over these.
        hidden, cell = (torch.cat(x, 1).to(self.bias.dtype) for x in zip(*ends, strict=True))
        return below, (hidden, cell)

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        hiddens, state = self.hidden_states(tokens, state)
        linear = LINEARS.get(self.implementation or "", F.linear)
        return linear(self.record("hidden", hiddens), self.output.weight, self.output.bias), state
