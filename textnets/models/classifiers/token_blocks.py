"""Dense blocks along the tokens of documents that lie end to end, with a gap after each."""

from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.features.tokens import GAP


class TokenLayer(nn.Module):
    """A convolution along (positions, channels), as one product for all taps and shifted sums."""

    def __init__(self, inputs: int, outputs: int, taps: int) -> None:
        super().__init__()
        self.taps, self.shifts = taps, [(taps - 1) // 2 - tap for tap in range(taps)]
        self.by_tap = nn.Linear(inputs, taps * outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bias.to(x.dtype)
        for shift, part in zip(self.shifts, self.by_tap(x).chunk(self.taps, 1), strict=True):
            # What a roll wraps round is a gap's zeros one way, and lands in a gap the other way.
            y = y + (part.roll(shift, 0) if shift else part)
        return y.relu_()


class TokenBlock(nn.Module):
    def __init__(self, inputs: int, growth: int, layers: int, taps: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            TokenLayer(inputs + growth * layer, growth, taps) for layer in range(layers)
        )
        self.channels = inputs + growth * layers

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """`real` is 0 in the gap after each document, which is as wide as a kernel's reach."""
        for layer in self.layers:
            x = torch.cat([x, layer(x) * real], 1)
        return x


class TabulatedBlock:
    """A block and the linear layer after it, for prediction on a CPU with fixed weights.

    Every layer reads the embeddings, which is two thirds of the arithmetic and depends on the token
    alone. So that part is computed when a token is first met, and looked up from then on.
    """

    def __init__(
        self, block: TokenBlock, expand: nn.Linear, embed: Callable[[Tensor], Tensor], tokens: int
    ) -> None:
        self.layers, self.expand, self.embed = (
            cast(list[TokenLayer], [*block.layers]),
            expand,
            embed,
        )
        self.size = self.layers[0].by_tap.in_features
        self.weights = [*(layer.by_tap.weight for layer in self.layers), expand.weight]
        self.tables = [torch.empty(tokens, len(weight)) for weight in self.weights]
        self.is_known = torch.zeros(tokens, dtype=torch.bool)

    def _tabulate(self, tokens: Tensor) -> None:
        new = tokens[~self.is_known[tokens]].unique()
        embedded, real = self.embed(new), (new != GAP)[:, None]
        biases = [*(None for _ in self.layers), self.expand.bias]
        for table, weight, bias in zip(self.tables, self.weights, biases, strict=True):
            table.index_copy_(0, new, F.linear(embedded, weight[:, : self.size], bias) * real)
        self.is_known[new] = True

    @torch.no_grad()
    def __call__(self, tokens: Tensor) -> Tensor:
        """Returns the linear layer's output at each position, which is zero in the gaps."""
        self._tabulate(tokens)
        real, growth = (tokens != GAP)[:, None].float(), len(self.layers[0].bias)
        grown = torch.empty(len(tokens), growth * len(self.layers))

        def product(number: int) -> Tensor:
            looked_up = self.tables[number].index_select(0, tokens)
            return looked_up.addmm_(
                grown[:, : number * growth], self.weights[number].T[self.size :]
            )

        for number, layer in enumerate(self.layers):
            y = layer.bias.repeat(len(tokens), 1)
            for shift, part in zip(layer.shifts, product(number).chunk(layer.taps, 1), strict=True):
                ahead, behind = max(shift, 0), max(-shift, 0)
                y[ahead : len(y) - behind] += part[behind : len(y) - ahead]
            torch.mul(y.relu_(), real, out=grown[:, number * growth : (number + 1) * growth])
        return product(len(self.layers))
