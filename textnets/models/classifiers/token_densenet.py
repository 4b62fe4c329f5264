"""The recommended classifier: an ensemble of dense blocks along the tokens and models of n-grams.

A batch is its documents end to end, so no work goes on padding. Each component learns from its own
loss, because a shared one lets the component that memorises first starve the others. Two naive
Bayes components are counted rather than trained: they keep what a rare n-gram says about texts that
the others already get right. Validation sets how much each component counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.ngrams import BATCH_CHARS
from textnets.features.text import batches_by_size
from textnets.features.tokens import FIRST_WORD, GAP, UNKNOWN, Tokens
from textnets.models.classifier import (
    POOLED,
    LinearComponent,
    PooledClassifier,
    PooledUnits,
    label_loss,
)
from textnets.models.kinds import Kind, epochs_for_size
from textnets.models.tasks import LABEL

EMBEDDING_SCALE = 0.1


@dataclass(frozen=True)
class TokenDenseNetSettings:
    kind: Literal["token-densenet"] = "token-densenet"
    growth_rate: int = field(default=64, metadata={"ge": 1})
    kernel_size: int = field(default=3, metadata={"ge": 1})
    blocks: int = field(default=1, metadata={"ge": 1})
    layers: int = field(default=3, metadata={"ge": 1})
    embedding_size: int = field(default=128, metadata={"ge": 1})  # features.vectors overrides it
    word_dropout: float = field(default=0.3, metadata={"ge": 0, "lt": 1})
    dropout: float = field(default=0.5, metadata={"ge": 0, "lt": 1})
    label_smoothing: float = field(default=0.1, metadata={"ge": 0, "lt": 1})
    ngram_dropout: float = field(default=0.25, metadata={"ge": 0, "lt": 1})
    ngram_lr: float = field(default=0.15, metadata={"gt": 0})
    # Up to this much training text, a solver fits the SVMs, and the two settings above are unused.
    solver_bytes: int = field(default=0, metadata={"ge": 0})
    svm_cost: float = field(default=0.5, metadata={"gt": 0})

    def solves(self, training_bytes: float) -> bool:
        """Whoever sets how the linear components take their steps means them to take steps."""
        usual = type(self).ngram_lr, type(self).ngram_dropout
        return training_bytes <= self.solver_bytes and (self.ngram_lr, self.ngram_dropout) == usual


class TokenLayer(nn.Module):
    """A convolution along (positions, channels), as one product for all taps and shifted sums."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__()
        self.taps = taps
        self.by_tap = nn.Linear(inputs, taps * outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bias.to(x.dtype)
        for tap, part in enumerate(self.by_tap(x).chunk(self.taps, 1)):
            # What a roll wraps round is a gap's zeros one way, and lands in a gap the other way.
            shift = (self.taps - 1) // 2 - tap
            y = y + (part.roll(shift, 0) if shift else part)
        return y.relu_()


class TokenBlock(nn.Module):
    def __init__(self, inputs: int, settings: TokenDenseNetSettings) -> None:
        super().__init__()
        growth = settings.growth_rate
        self.layers = nn.ModuleList(
            TokenLayer(inputs + growth * layer, growth, settings.kernel_size)
            for layer in range(settings.layers)
        )
        self.channels = inputs + growth * settings.layers

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """`real` is 0 in the gap after each document, which is as wide as a kernel's reach."""
        for layer in self.layers:
            x = torch.cat([x, layer(x) * real], 1)
        return x


class TokenDenseNet(PooledClassifier):
    evidence: Tensor
    head = ("output.", "ngram_", "encoded.")

    def __init__(self, settings: TokenDenseNetSettings, features: Tokens, classes: int) -> None:
        super().__init__(components=5 + bool(features.encoder_width))
        self.settings, self.word_columns = settings, features.word_columns
        if settings.solver_bytes:  # naive Bayes leans towards some classes, and this undoes it
            self.offsets = torch.zeros(classes)
        vectors = features.arrays.get("vectors")
        size = settings.embedding_size if vectors is None else vectors.shape[1]
        embedding = torch.randn(FIRST_WORD + len(features.vocabulary), size)
        if vectors is not None:
            given = torch.tensor(vectors)
            embedding[FIRST_WORD:] = torch.where(given.any(1, True), given, embedding[FIRST_WORD:])
        self.embedding = nn.Parameter(embedding * EMBEDDING_SCALE)
        blocks = [TokenBlock(size, settings) for _ in range(settings.blocks)]
        self.blocks, channels = nn.ModuleList(blocks), blocks[0].channels
        self.transitions = nn.ModuleList(nn.Linear(channels, size) for _ in blocks[1:])
        self.output = nn.Linear(2 * channels, classes)
        # A row more than the n-grams, since a table may not be empty.
        evidence = F.pad(torch.tensor(features.arrays["evidence"]).float(), (0, 0, 0, 1))
        self.register_buffer("evidence", evidence, persistent=False)  # the features store it
        self.ngram_weight = nn.Parameter(torch.zeros_like(evidence))
        # Where an uninformed model would put it, or every weight would first learn to say no.
        self.ngram_bias = nn.Parameter(torch.full((classes, 2), 2 / classes - 1))
        self.encoded = (
            nn.Linear(features.encoder_width, classes) if features.encoder_width else None
        )

    def hand_over_linear_components(self, training_bytes: float) -> list[LinearComponent]:
        if not self.settings.solves(training_bytes):
            return []
        weight, bias = (
            self.ngram_weight.requires_grad_(False),
            self.ngram_bias.requires_grad_(False),
        )
        # A rare label's weights need more freedom before it ever says yes.
        cost = self.settings.svm_cost * (4 if self.multi_label else 1)
        spans = slice(0, self.word_columns), slice(self.word_columns, len(weight))
        components = [
            LinearComponent(weight[span], bias[:, at], span, cost) for at, span in enumerate(spans)
        ]
        if self.encoded:
            self.encoded.requires_grad_(False)
            weight, bias = self.encoded.weight, self.encoded.bias
            components.append(LinearComponent(weight.T, bias, None, cost))
        return components

    def parameter_groups(self, batch_size: int) -> list[dict[str, object]]:
        dense = [p for name, p in self.named_parameters() if not name.startswith("ngram")]
        # With an epsilon the size of one text's gradient, a rare n-gram takes plain gradient steps,
        # as in an SVM, and Adam only holds back the common ones.
        ngrams = {"lr": self.settings.ngram_lr, "weight_decay": 0.0, "eps": 1 / batch_size}
        return [{"params": dense}, {"params": [self.ngram_weight, self.ngram_bias], **ngrams}]

    def text_batches(self, texts: Sequence[str]) -> Sequence[Sequence[str]]:
        """By size, since the work follows the tokens and not the texts."""
        return batches_by_size(texts, BATCH_CHARS)

    def units(self, *inputs: Tensor) -> Tensor:
        tokens, offsets = inputs[:2]
        lengths = offsets.diff()
        if (extra := self.settings.kernel_size // 2 - 1) > 0:
            tokens = tokens.repeat_interleave(1 + extra * (tokens == GAP))
            offsets = offsets + extra * torch.arange(len(offsets), device=tokens.device)
        real = (tokens != GAP)[:, None].to(self.embedding.dtype)
        if self.training:
            dropped = torch.rand(len(tokens), device=tokens.device) < self.settings.word_dropout
            tokens = tokens.masked_fill(dropped, UNKNOWN)
        x = self.blocks[0](F.embedding(tokens, self.embedding) * real, real)
        for transition, block in zip(self.transitions, self.blocks[1:], strict=True):
            x = block(transition(x) * real, real)
        positions = torch.arange(len(x), device=x.device)
        total = F.embedding_bag(positions, x, offsets[:-1], mode="sum")
        if self.training or x.is_cuda:
            largest = F.embedding_bag(positions, x, offsets[:-1], mode="max")
        else:  # This gives the same values several times as fast, but shares a tie's gradient.
            document = torch.repeat_interleave(offsets.diff())[:, None].expand_as(x)
            largest = total.scatter_reduce(0, document, x, "amax", include_self=False)
        return torch.cat([largest, total * lengths[:, None].to(x.dtype).rsqrt()], 1)

    def forward(
        self,
        tokens: Tensor,
        offsets: Tensor,
        ngrams: Tensor,
        ngram_offsets: Tensor,
        weights: Tensor,
        encoded: Tensor | None = None,
    ) -> Tensor:
        pooled = self.record(POOLED, self.units(tokens, offsets))
        pooled = F.dropout(pooled, self.settings.dropout, self.training)
        dense = self.output(pooled).float()[..., None]
        if self.training and not self.ngram_weight.requires_grad:
            return dense
        weights = F.dropout(weights, self.settings.ngram_dropout, self.training)

        def summed(table: Tensor) -> Tensor:
            """Each document has two bags: its word n-grams, then its character n-grams."""
            bags = F.embedding_bag(
                ngrams, table, ngram_offsets[:-1], mode="sum", per_sample_weights=weights
            )
            return bags.unflatten(0, (-1, 2)).mT

        linear = [summed(self.ngram_weight) + self.ngram_bias]
        if self.encoded:
            linear.append(self.encoded(encoded).float()[..., None])
        return torch.cat([dense, *linear, summed(self.evidence)], 2)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        dense, linear = outputs[..., 0], outputs[..., 1:-2]
        is_true = targets if self.multi_label else F.one_hot(targets, linear.shape[1])
        squared_hinge = (1 - (2 * is_true[..., None] - 1) * linear).relu().square().sum()
        return squared_hinge + label_loss(dense, targets, self.settings.label_smoothing)


def _epochs(settings: TokenDenseNetSettings, rows: int, size: int) -> float:
    """A solver leaves only the dense component to the steps, and that gains little from more."""
    if settings.solves(size):
        return min(max(400 / math.sqrt(rows), 1.5), 15)
    return epochs_for_size(settings, rows, size)


KINDS = [
    Kind(
        "token-densenet",
        TokenDenseNetSettings,
        build=TokenDenseNet,
        task=LABEL,
        reads=("tokens",),
        # The batch size and the number of epochs follow from the size of the corpus.
        recipe={
            "train.lr": 3e-3,
            "train.warmup": 0.05,
            "train.weight_decay": 0.05,
            "train.patience": 3,
            "train.min_gain": 0.003,
            "train.folds": 5,
            "model.solver_bytes": 64_000_000,
        },
        default_epochs=_epochs,
        keys_beside_weights=(
            *(f"model.{name}dropout" for name in ("", "word_", "ngram_")),
            *("model.label_smoothing", "model.ngram_lr", "model.solver_bytes", "model.svm_cost"),
        ),
        probeable=PooledUnits,
        small_settings={"model.embedding_size": 16, "model.growth_rate": 8},
        doctor_settings={f"model.{name}dropout": 0 for name in ("", "word_", "ngram_")}
        | {"model.solver_bytes": 0, "train.folds": 0},
    )
]
