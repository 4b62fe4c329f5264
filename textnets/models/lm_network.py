"""A language model over bytes: one layer of LSTM, or of Krause et al.'s multiplicative LSTM."""

from dataclasses import dataclass, field
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.kernels import reference
from textnets.kernels.recurrence import CellWeights, tabulate
from textnets.kernels.window import Kernel, reference_window, window_paths
from textnets.models.network import Network

State = tuple[Tensor, Tensor]  # hidden and cell, each (batch, units)


@dataclass(frozen=True)
class CharLMSettings:
    kind: Literal["char-lstm", "char-mlstm"]
    num_units: int = field(default=512, metadata={"ge": 1})
    embedding_size: int = field(default=64, metadata={"ge": 1})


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


class CharLM(Network):
    def __init__(self, settings: CharLMSettings) -> None:
        super().__init__()
        units, inputs = settings.num_units, settings.embedding_size
        self.num_units = units
        self.multiplicative = settings.kind == "char-mlstm"
        self.embedding = nn.Parameter(torch.randn(256, inputs))
        self.w_x = Matrix(inputs, 4 * units, units**-0.5, self.multiplicative)
        self.w_h = Matrix(units, 4 * units, units**-0.5, self.multiplicative)
        self.bias = nn.Parameter(torch.zeros(4 * units))
        if self.multiplicative:
            # Both keep their input's variance, so that m starts on the scale of h.
            self.w_mx = Matrix(inputs, units, (3 / inputs) ** 0.5, normalised=True)
            self.w_mh = Matrix(units, units, (3 / units) ** 0.5, normalised=True)
        self.output = nn.Linear(units, 256)
        self._windows: dict[tuple[object, ...], Kernel] = {}  # the path's, for each shape

    def matrices(self) -> tuple[Tensor, ...]:
        plain = self.embedding, self.w_x(), self.bias, self.w_h()
        return (*plain, self.w_mx(), self.w_mh()) if self.multiplicative else plain

    def hidden_matrices(self) -> list[Tensor]:
        return [module.weight for module in self.children() if isinstance(module, Matrix)]

    def cell_weights(self) -> CellWeights:
        return tabulate(*self.matrices())

    def initial_state(self, batch: int) -> State:
        hidden, cell = self.bias.new_zeros(2, batch, self.num_units)
        return hidden, cell

    def paths(self, device: torch.device) -> list[str]:
        return list(window_paths(device, self.multiplicative))

    def use_path(self, path: str) -> None:
        self.path, self._windows = path, {}

    def _window(self, inputs: tuple[Tensor, ...]) -> Kernel:
        if self.path == reference.PATH:
            return reference_window
        shape = inputs[0].shape, inputs[0].device
        if shape not in self._windows:
            builders = window_paths(inputs[0].device, self.multiplicative)
            self._windows[shape] = builders[self.path or next(iter(builders))](inputs)
        return self._windows[shape]

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs.flatten(0, 1), targets.flatten(), reduction="sum")

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Logits (time, batch, 256) of the byte after each token, and the state to carry on."""
        inputs = (tokens, *state, *self.matrices())
        hiddens, cell = self._window(inputs)(*inputs)
        # Copies, because a CUDA graph writes its next window over these.
        hidden, cell = (x.detach().to(self.bias.dtype, copy=True) for x in (hiddens[-1], cell))
        return self.output(hiddens), (hidden, cell)
