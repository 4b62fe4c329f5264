"""The same models as one would write them in stock PyTorch: the benchmark's baselines."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.kernels import reference
from textnets.kernels.recurrence import CellWeights
from textnets.models.classifiers.densenet import DenseNet
from textnets.models.language_model import LanguageModel, State
from textnets.models.lstm.network import CharLM, CharLMSettings
from textnets.models.network import Network


def _conv(weight: Tensor) -> nn.Module:
    taps, outputs, inputs = weight.shape
    conv = nn.Conv1d(inputs, outputs, taps, padding=(taps - 1) // 2, bias=False)
    conv.weight.data = weight.detach().permute(1, 2, 0).clone(memory_format=torch.contiguous_format)
    return conv if taps % 2 else nn.Sequential(nn.ConstantPad1d((0, 1), 0), conv)


def _norm_relu(scale: Tensor, shift: Tensor) -> nn.Module:
    norm = nn.BatchNorm1d(len(scale))
    norm.weight.data, norm.bias.data = scale.detach().clone(), shift.detach().clone()
    return nn.Sequential(norm, nn.ReLU(inplace=True))


class _Concatenating(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


class StockDenseNet(Network):
    """`conv1d` and `BatchNorm1d`, with a copy of `model`'s weights."""

    def __init__(self, model: DenseNet) -> None:
        super().__init__()
        self.stages, stages = nn.Sequential(_conv(model.stem)), cast(list[Any], list(model.stages))
        for block, after in zip(stages[::2], stages[1::2], strict=True):
            for scale, shift, weight in block.layers():
                self.stages.append(_Concatenating(_norm_relu(scale, shift), _conv(weight)))
            if after is stages[-1]:
                self.stages.append(_norm_relu(after.scale, after.shift))
            else:
                self.stages.append(_norm_relu(after.norm.scale, after.norm.shift))
                self.stages.append(_conv(after.weight)).append(nn.MaxPool1d(2))
        self.output = nn.Linear(model.output.in_features, model.output.out_features)
        self.output.to(model.output.weight).load_state_dict(model.output.state_dict())

    def forward(self, vectors: Tensor) -> Tensor:
        return self.output(self.stages(vectors[:, None]).mean(2))[..., None]


class StockLSTM(LanguageModel):
    state_names = ("hidden", "cell")

    def __init__(self, settings: CharLMSettings) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, settings.embedding_size)
        self.lstm = nn.LSTM(settings.embedding_size, settings.num_units, settings.num_layers)
        self.output = nn.Linear(settings.num_units, 256)

    def initial_state(self, batch: int) -> State:
        return tuple(
            self.output.bias.new_zeros(2, batch, self.lstm.num_layers * self.lstm.hidden_size)
        )

    def hidden_states(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        by_layer = (x.unflatten(1, (self.lstm.num_layers, -1)).transpose(0, 1) for x in state)
        hiddens, ends = self.lstm(self.embedding(tokens), tuple(x.contiguous() for x in by_layer))
        hidden, cell = (x.detach().transpose(0, 1).flatten(1) for x in ends)
        return hiddens, (hidden, cell)


class StockMLSTM(CharLM):
    """A Python loop under autograd. The inputs are projected for the whole window at once."""

    def forward(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        x, ends = F.embedding(tokens, self.embedding), []
        for number, layer in enumerate(self.layers):
            w_x, bias, w_h, w_mx, w_mh = layer.matrices()
            (hidden, cell), hiddens = (part[:, self.units_of(number)] for part in state), []
            for z_x, m_x in zip(F.linear(x, w_x.T, bias), x @ w_mx, strict=True):
                weights = CellWeights(z_x, w_h, m_x, w_mh)
                hidden, cell = reference.cell_step(slice(None), hidden, cell, weights)
                hiddens.append(hidden)
            x = x + torch.stack(hiddens) if number else torch.stack(hiddens)
            ends.append((hidden.detach(), cell.detach()))
        hidden, cell = (torch.cat(parts, 1) for parts in zip(*ends, strict=True))
        return self.output(x), (hidden, cell)
