"""The recommended classifier: an ensemble of dense blocks along the tokens and models of n-grams.

A batch is its documents end to end, so no work goes on padding. Each component learns from its own
loss, because a shared one lets the component that memorises first starve the others. Two naive
Bayes components are counted rather than trained: they keep what a rare n-gram says about texts that
the others already get right. Validation sets how much each component counts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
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
from textnets.models.classifiers.token_blocks import TabulatedBlock, TokenBlock
from textnets.models.kinds import Kind, epochs_for_size
from textnets.models.probeable import Along
from textnets.models.tasks import LABEL

RANDOM_SCALE, GIVEN_SCALE, STATIC_SCALE = 0.03, 0.1, 0.3  # of the initial embeddings


@dataclass(frozen=True)
class TokenDenseNetSettings:
    kind: Literal["token-densenet"] = "token-densenet"
    growth_rate: int = field(default=64, metadata={"ge": 1})
    kernel_size: int = field(default=3, metadata={"ge": 1})
    blocks: int = field(default=1, metadata={"ge": 1})
    layers: int = field(default=2, metadata={"ge": 1})
    # The units, as a multiple of the growth rate. With 0, the last block's channels are pooled.
    expansion: int = field(default=0, metadata={"ge": 0})
    embedding_size: int = field(default=128, metadata={"ge": 1})  # features.vectors overrides it
    word_dropout: float = field(default=0.2, metadata={"ge": 0, "lt": 1})
    dropout: float = field(default=0.3, metadata={"ge": 0, "lt": 1})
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


def _initial_embedding(settings: TokenDenseNetSettings, features: Tokens) -> Tensor:
    rows = FIRST_WORD + features.learned_tokens
    if static := features.static_vectors:  # The embedding only corrects them.
        return torch.zeros(rows, static.vectors.shape[1])
    vectors = features.arrays.get("vectors")
    size = settings.embedding_size if vectors is None else vectors.shape[1]
    embedding = torch.randn(rows, size) * RANDOM_SCALE
    if vectors is not None:
        given = torch.tensor(vectors) * GIVEN_SCALE
        embedding[FIRST_WORD:] = torch.where(given.any(1, True), given, embedding[FIRST_WORD:])
    return embedding


class TokenDenseNet(PooledClassifier):
    evidence: Tensor
    static: Tensor | None
    head = ("output.", "ngram_", "encoded.")

    def __init__(self, settings: TokenDenseNetSettings, features: Tokens, classes: int) -> None:
        super().__init__(components=5 + bool(features.encoder_width))
        self.settings, self.word_columns = settings, features.word_columns
        if settings.solver_bytes:  # naive Bayes leans towards some classes, and this undoes it
            self.offsets = torch.zeros(classes)
        self.embedding = nn.Parameter(_initial_embedding(settings, features))
        size, static = self.embedding.shape[1], None
        if given := features.static_vectors:
            static = F.pad(
                torch.tensor(given.vectors).float() * STATIC_SCALE, (0, 0, FIRST_WORD, 0)
            )
        self.register_buffer("static", static, persistent=False)  # the features store it
        shape = size, settings.growth_rate, settings.layers, settings.kernel_size
        blocks = [TokenBlock(*shape) for _ in range(settings.blocks)]
        self.blocks, channels = nn.ModuleList(blocks), blocks[0].channels
        self.transitions = nn.ModuleList(nn.Linear(channels, size) for _ in blocks[1:])
        units = settings.expansion * settings.growth_rate
        self.expand = nn.Linear(channels, units) if units else None
        self.output = nn.Linear(units or 2 * channels, classes)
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

    def _embed(self, tokens: Tensor) -> Tensor:
        if self.static is None:
            return F.embedding(tokens, self.embedding)
        # Tokens that training hardly saw share one correction, in the row that gaps do not need.
        rows = tokens.masked_fill(tokens >= len(self.embedding), GAP)
        return F.embedding(rows, self.embedding) + F.embedding(tokens, self.static)

    def _largest(self, x: Tensor, offsets: Tensor) -> Tensor:
        """Each document's largest value in each channel. Its gap makes that at least zero."""
        if self.training or x.is_cuda:
            positions = torch.arange(len(x), device=x.device)
            return F.embedding_bag(positions, x, offsets[:-1], mode="max")
        # This gives the same values several times as fast, but shares a tie's gradient.
        document = torch.repeat_interleave(offsets.diff())[:, None].expand_as(x)
        return x.new_zeros(len(offsets) - 1, x.shape[1]).scatter_reduce(0, document, x, "amax")

    def _with_wide_gaps(self, tokens: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """No kernel may reach from one document into the next."""
        if (extra := self.settings.kernel_size // 2 - 1) > 0:
            tokens = tokens.repeat_interleave(1 + extra * (tokens == GAP))
            offsets = offsets + extra * torch.arange(len(offsets), device=tokens.device)
        return tokens, offsets

    def _channels(self, tokens: Tensor) -> Tensor:
        """Returns what is pooled, at each token. It is zero in the gaps."""
        real = (tokens != GAP)[:, None].to(self.embedding.dtype)
        if self.training:
            dropped = torch.rand(len(tokens), device=tokens.device) < self.settings.word_dropout
            tokens = tokens.masked_fill(dropped, UNKNOWN)
        x = self.blocks[0](self._embed(tokens) * real, real)
        for transition, block in zip(self.transitions, self.blocks[1:], strict=True):
            x = block(transition(x) * real, real)
        return self.expand(x) * real if self.expand else x

    @torch.no_grad()
    def units_along(self, featurizer: Featurizer, text: str) -> Along | None:
        text, spans, ids = cast(Tokens, featurizer).words_in(text)
        if not len(spans):
            return None
        tokens = F.pad(
            torch.from_numpy(ids.values).long(), (0, self.settings.kernel_size), value=GAP
        )
        pieces = self._channels(tokens.to(self.device))[: len(ids.values)].relu().cpu().numpy()
        words = np.maximum.reduceat(pieces, ids.offsets[:-1])
        return Along(text, spans, words if self.expand else np.tile(words, 2))

    def units(self, *inputs: Tensor) -> Tensor:
        lengths = inputs[1].diff()
        tokens, offsets = self._with_wide_gaps(*inputs[:2])
        x = self._channels(tokens)
        if self.expand:
            return self._largest(x, offsets)
        positions = torch.arange(len(x), device=x.device)
        total = F.embedding_bag(positions, x, offsets[:-1], mode="sum")
        return torch.cat(
            [self._largest(x, offsets), total * lengths[:, None].to(x.dtype).rsqrt()], 1
        )

    def score_texts(self, featurizer: Featurizer | None, texts: Sequence[str]) -> Iterator[Tensor]:
        if not self.expand or self.transitions or self.device.type != "cpu":
            yield from super().score_texts(featurizer, texts)
            return
        assert featurizer
        known_tokens = FIRST_WORD + len(featurizer.vocabulary)
        block = TabulatedBlock(
            cast(TokenBlock, self.blocks[0]), self.expand, self._embed, known_tokens
        )
        for tokens, offsets, *others in self.input_batches(featurizer, texts):
            tokens, offsets = self._with_wide_gaps(tokens, offsets)
            yield self._scores(self._largest(block(tokens), offsets), *others)

    def forward(self, tokens: Tensor, offsets: Tensor, *others: Tensor) -> Tensor:
        return self._scores(self.record(POOLED, self.units(tokens, offsets)), *others)

    def _scores(
        self,
        pooled: Tensor,
        ngrams: Tensor,
        ngram_offsets: Tensor,
        weights: Tensor,
        encoded: Tensor | None = None,
    ) -> Tensor:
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
    """A solver leaves only the dense blocks to the steps, and those need fewer passes."""
    if not settings.solves(size):
        return epochs_for_size(settings, rows, size)
    scale, most = (600, 8) if settings.expansion else (400, 15)
    return min(max(scale / math.sqrt(rows), 1.5), most)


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
            "train.folds": 5,
            "model.expansion": 4,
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
