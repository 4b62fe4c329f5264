"""The DenseNet of Glaser 2018. It convolves along one document vector, not along words."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.errors import UserError
from textnets.kernels import reference
from textnets.kernels.compiled.library import uses_amx, uses_compiled
from textnets.kernels.compiled.scaled_relu import transition
from textnets.kernels.cuda_graphs import graphed_module
from textnets.kernels.dense_block import MOMENTUM, Layer, dense_block
from textnets.kernels.wide_conv import wide_conv
from textnets.models.classifier import POOLED, PooledClassifier, PooledUnits
from textnets.models.kinds import Kind
from textnets.models.tasks import LABEL

STEM_CHANNELS = 12
PORTABLE = "fused dense blocks"
COMPILED, GRAPH = f"{PORTABLE} in C", f"{PORTABLE} in a CUDA graph"


@dataclass(frozen=True)
class DenseNetSettings:
    kind: Literal["densenet"] = "densenet"
    growth_rate: int = field(default=16, metadata={"ge": 1})
    kernel_fraction: float = field(default=0.25, metadata={"gt": 0, "le": 2})
    scale_kernel: bool = False  # take the fraction of each block's length, not of the input's
    blocks: int = field(default=4, metadata={"ge": 1})
    layers: int = field(default=7, metadata={"ge": 1})


def _conv_weight(taps: int, outputs: int, inputs: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(taps, outputs, inputs) * math.sqrt(2 / (taps * inputs)))


class ScaleShift(nn.Module):
    """The learned half of a batch norm, then ReLU. The block has standardised its channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(channels))
        self.shift = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift.to(x.dtype), x, self.scale.to(x.dtype)).relu_()


class DenseBlock(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, inputs: int, taps: int, settings: DenseNetSettings) -> None:
        super().__init__()
        widths = [inputs + settings.growth_rate * layer for layer in range(settings.layers)]
        self.channels = widths[-1] + settings.growth_rate
        self.scales = nn.ParameterList(torch.ones(width) for width in widths)
        self.shifts = nn.ParameterList(torch.zeros(width) for width in widths)
        self.weights = nn.ParameterList(
            _conv_weight(taps, settings.growth_rate, width) for width in widths
        )
        self.register_buffer("mean", torch.zeros(self.channels))
        self.register_buffer("variance", torch.ones(self.channels))
        self.kernel: Callable[..., Tensor] = dense_block

    def layers(self) -> list[Layer]:
        return list(map(Layer, self.scales, self.shifts, self.weights))

    def forward(self, x: Tensor) -> Tensor:
        return self.kernel(x, self.layers(), self.mean, self.variance, self.training)


class Transition(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = ScaleShift(channels)
        self.weight = _conv_weight(1, channels, channels)
        self.compiled = False

    def forward(self, x: Tensor) -> Tensor:
        if self.compiled and x.dtype == torch.float32:
            x = transition(x, self.norm.scale, self.norm.shift, self.weight[0])
        else:
            x = F.linear(self.norm(x), self.weight[0])
        # As a channels-last image one pixel wide, the signal pools without a copy.
        image = x.view(1, len(x), 1, -1).permute(0, 3, 1, 2)
        return F.max_pool2d(image, (2, 1)).permute(0, 2, 3, 1).reshape(-1, *x.shape[1:])


class DenseNet(PooledClassifier):
    def __init__(self, settings: DenseNetSettings, width: int, classes: int) -> None:
        super().__init__()
        if width >> (settings.blocks - 1) == 0:
            raise UserError(
                f"The features have {width} dimensions, too few to halve between "
                f"{settings.blocks} blocks. Use more text, or lower model.blocks."
            )

        def taps(block: int) -> int:
            length = width >> block if settings.scale_kernel else width
            # Rounded first, because 0.29 * 100 is a hair under 29.
            return max(1, math.floor(round(settings.kernel_fraction * length, 9)))

        self.stem = _conv_weight(taps(0), STEM_CHANNELS, 1)
        self.stages = nn.Sequential()
        channels = STEM_CHANNELS
        for index in range(settings.blocks):
            block = DenseBlock(channels, taps(index), settings)
            channels = block.channels
            last = index == settings.blocks - 1
            self.stages.append(block).append(ScaleShift(channels) if last else Transition(channels))
        self.output = nn.Linear(channels, classes)
        self._graphs: dict[torch.Size, Callable[[Tensor], Tensor]] = {}

    def implementations(self, device: torch.device) -> list[str]:
        if device.type == "cuda":
            return [PORTABLE, GRAPH]
        gains = uses_amx() if torch.is_autocast_enabled("cpu") else uses_compiled()
        return [COMPILED, PORTABLE] if gains else [PORTABLE]

    def use_implementation(self, implementation: str) -> None:
        self.implementation, self._graphs = implementation, {}
        fused = partial(dense_block, compiled=implementation == COMPILED)
        *stages, _ = self.stages
        for block in cast(list[DenseBlock], stages[::2]):
            block.kernel = reference.dense_block if implementation == reference.NAME else fused
        for between in cast(list[Transition], stages[1::2]):
            between.compiled = implementation == COMPILED

    def units(self, *inputs: Tensor) -> Tensor:
        signal = inputs[0].T[..., None]  # (length, batch, 1)
        convolve = reference.wide_conv if self.implementation == reference.NAME else wide_conv
        x = convolve(signal, self.stem)
        if self.implementation != GRAPH or not (self.training and torch.is_grad_enabled()):
            return self.stages(x).mean(0)
        if x.shape not in self._graphs:
            self._graphs[x.shape] = graphed_module(self.stages, x)
        return self._graphs[x.shape](x).mean(0)

    @torch.no_grad()
    def estimate_statistics(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """Running averages lag so far behind young weights that all texts would get one class."""
        statistics = list(self.stages.buffers())
        totals, rows = [torch.zeros_like(own) for own in statistics], 0
        for (vectors,) in batches:
            for own in statistics:
                own.zero_()
            self.train().units(vectors)  # From zero, this leaves MOMENTUM times the batch's own.
            for total, own in zip(totals, statistics, strict=True):
                total += own * len(vectors)
            rows += len(vectors)
        for total, own in zip(totals, statistics, strict=True):
            own.copy_(total / (MOMENTUM * rows))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.output(self.record(POOLED, self.units(vectors)))[..., None]


KINDS = [
    Kind(
        "densenet",
        DenseNetSettings,
        build=lambda settings, featurizer, classes: DenseNet(settings, featurizer.width, classes),
        task=LABEL,
        reads=("tfidf", "word2vec", "encoder"),
        recipe={  # Glaser 2018. The thesis names no optimiser, so this is Huang et al.'s.
            "train.batch_size": 512,
            "train.epochs": 200,
            "train.optimizer": "sgd",
            "train.lr": 0.1,
            "train.schedule": "steps",
            "train.weight_decay": 1e-4,
        },
        probeable=PooledUnits,
        predicts_on_gpu=True,
        is_timed_on_cpu=True,
        small_settings={"model.blocks": 2, "model.layers": 2, "train.batch_size": 32},
        doctor_settings={
            "features.kind": "word2vec",  # TF-IDF's zeros tie in the pooling, and rounding decides
            "model.blocks": 2,
            "model.layers": 2,
            "train.batch_size": 32,
        },
    )
]
