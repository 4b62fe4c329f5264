"""A BatchTopK sparse autoencoder (Bussmann et al. 2024), reviving dead units as Gao et al. do."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

AUXILIARY_WEIGHT = 1 / 32
DEAD_AFTER = 50  # times the usual number of rows between two firings of a unit
ROWS_AT_ONCE = 512


def largest(scores: Tensor, count: int) -> Tensor:
    """Their places in `scores.flatten()`, in order. They can only lie in the `count` groups with
    the largest maxima, and those are many times quicker to search than everything."""
    groups = scores.view(-1, math.gcd(scores.shape[1], 16))
    width = groups.shape[1]
    best = groups.amax(1).topk(min(count, len(groups)), sorted=False).indices
    among = groups.index_select(0, best).flatten().topk(count, sorted=False).indices
    return (best[among // width] * width + among % width).sort().values


class SparseCoder(nn.Module):
    """Rows are centred and scaled to a mean squared length of 1, so an error is a share of it."""

    mean: Tensor
    scale: Tensor
    threshold: Tensor
    peak: Tensor
    idle_rows: Tensor

    def __init__(self, width: int, size: int, active: int) -> None:
        super().__init__()
        self.size, self.active = size, active
        self.decoder = nn.Parameter(F.normalize(torch.randn(size, width)))
        self.encoder = nn.Parameter(self.decoder.detach().clone())
        self.bias = nn.Parameter(torch.zeros(size))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("peak", torch.ones(size))
        self.register_buffer("idle_rows", torch.zeros(size, dtype=torch.long))

    def fit_scale(self, rows: Tensor) -> None:
        self.mean.copy_(rows.mean(0))
        self.scale.copy_((rows - self.mean).square().sum(1).mean().sqrt().clamp(min=1e-12))

    def _scores(self, rows: Tensor) -> Tensor:
        return F.linear((rows - self.mean) / self.scale, self.encoder, self.bias)

    def encode(self, rows: Tensor) -> Tensor:
        """By a fixed threshold, so that a row's units do not depend on its batch."""
        return F.threshold(self._scores(rows), float(self.threshold), 0, inplace=True)

    def offsets(self, units: Tensor) -> Tensor:
        """What these values of the units add to a row."""
        return units @ F.normalize(self.decoder) * self.scale

    def reconstruct(self, rows: Tensor) -> Tensor:
        return self.mean + self.offsets(self.encode(rows))

    @torch.no_grad()
    def calibrate(self, rows: Tensor) -> None:
        """Sets the threshold at which `active` units fire on average, and each unit's peak."""
        cuts, peak = [], torch.zeros_like(self.peak)
        for scores in map(self._scores, rows.split(ROWS_AT_ONCE)):
            kept = scores.flatten()[largest(scores, self.active * len(scores))]
            cuts.append(kept.min() * len(scores))
            peak = peak.maximum(scores.amax(0))
        self.threshold.copy_((torch.stack(cuts).sum() / len(rows)).clamp(min=0))
        self.peak.copy_(peak)

    def forward(self, rows: Tensor) -> Tensor:
        """The batch's loss, summed. Only the few pairs of row and unit that fire have gradients."""
        x = (rows - self.mean) / self.scale
        with torch.no_grad():
            scores = F.linear(x, self.encoder, self.bias)
            pairs = largest(scores, self.active * len(x))
            row, unit = pairs // self.size, pairs % self.size
            self.idle_rows += len(x)
            self.idle_rows.index_fill_(0, unit, 0)
        values = (x.index_select(0, row) * F.embedding(unit, self.encoder)).sum(
            1
        ) + self.bias.index_select(0, unit)
        lengths = self.decoder.square().sum(1).sqrt().index_select(0, unit)
        taken = (-values.relu() / lengths)[:, None] * F.embedding(unit, self.decoder)
        residual = x.index_add(0, row, taken)
        return residual.square().sum() + self._revival(x, residual.detach())

    def _revival(self, x: Tensor, residual: Tensor) -> Tensor:
        """Lets dead units explain what the others left. It adds a gradient, and no value."""
        is_dead = self.idle_rows > DEAD_AFTER * self.size / self.active
        if x.is_cuda:  # Listing the dead units would make the host wait, so a GPU masks the others.
            decoder: Tensor = self.decoder
            scores = F.linear(x, self.encoder, self.bias).relu() * is_dead
        elif len(dead := is_dead.nonzero()[:, 0]):
            encoder, bias, decoder = (
                weight.index_select(0, dead) for weight in (self.encoder, self.bias, self.decoder)
            )
            scores = F.linear(x, encoder, bias).relu()
        else:
            return x.new_zeros(())
        least = scores.topk(min(len(decoder), 4 * self.active)).values[:, -1:]
        loss = (
            AUXILIARY_WEIGHT
            * (scores * (scores >= least) @ F.normalize(decoder) - residual).square().sum()
        )
        return loss - loss.detach()
