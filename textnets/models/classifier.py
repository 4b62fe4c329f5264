"""What all classifiers share: scores from one or more paths, mixed into probabilities."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.models.network import INFERENCE_ROWS, Network


class Classifier(Network):
    """`forward` returns raw scores as (batch, classes, paths)."""

    mix: Tensor

    def __init__(self, paths: int = 1) -> None:
        super().__init__()
        self.register_buffer("mix", torch.ones(paths))

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(outputs[..., 0], targets, reduction="sum")

    def logits(self, scores: Tensor) -> Tensor:
        return scores.double() @ self.mix.to(scores.device).double()

    def calibrate(self, scores: Tensor, labels: Tensor) -> None:
        """Temperature scaling, with one temperature for each path."""
        scores = scores.detach().double()
        log_mix = scores.new_zeros(len(self.mix), requires_grad=True)
        optimizer = torch.optim.LBFGS([log_mix], max_iter=50, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            # The smoothing (as in Platt's method) and the prior keep a small, perfectly
            # classified validation set from driving the probabilities to 0 and 1.
            loss = F.cross_entropy(
                scores @ log_mix.clamp(-10, 10).exp(), labels, label_smoothing=1 / (len(labels) + 2)
            )
            loss = loss + log_mix.square().sum() / (8 * len(labels))
            loss.backward()
            return loss

        optimizer.step(objective)
        self.mix.copy_(log_mix.detach().clamp(-10, 10).exp())


def input_batches(
    featurizer: Featurizer, texts: Sequence[str], device: torch.device
) -> Iterator[list[Tensor]]:
    for start in range(0, len(texts), INFERENCE_ROWS):
        columns = featurizer.encode(texts[start : start + INFERENCE_ROWS])
        yield [tensor.to(device) for tensor in featurizer.tensors(columns)]
