"""Classifiers whose last layer reads pooled channels, and those channels as a probe sees them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from textnets.features.featurizer import Featurizer
from textnets.models.classifier import Classifier
from textnets.models.probeable import Activations, Probeable, Site

POOLED = "pooled_channels"


class PooledClassifier(Classifier):
    output: nn.Linear

    def units(self, *inputs: Tensor) -> Tensor:
        """(batch, channels): what `output` reads."""
        raise NotImplementedError


@dataclass(frozen=True)
class PooledUnits(Probeable):
    network: PooledClassifier
    featurizer: Featurizer
    build_untrained: Callable[[], PooledClassifier]

    @property
    def sites(self) -> Mapping[str, Site]:
        width = self.network.output.in_features
        return {POOLED: Site("the pooled channels before the last layer", width)}

    @torch.no_grad()
    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        batches = self.network.input_batches(self.featurizer, texts)
        parts = [self.network.units(*inputs).cpu() for inputs in batches]
        units = torch.cat([torch.zeros(0, self.network.output.in_features), *parts])
        return Activations({POOLED: units.numpy()}, {})

    def untrained(self) -> "PooledUnits":
        return replace(self, network=self.build_untrained().to(self.network.device).eval())
