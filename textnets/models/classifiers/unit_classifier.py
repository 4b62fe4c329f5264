"""A linear classifier on a language model's units, as `probe --register` makes it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from textnets.corpus.framing import clean
from textnets.features.featurizer import Featurizer
from textnets.models.classifier import Classifier
from textnets.models.classifiers.linear import load_linear
from textnets.models.kinds import Kind, kind_named
from textnets.models.probeable import Probeable
from textnets.models.tasks import LABEL


@dataclass(frozen=True)
class UnitClassifierSettings:
    reader: dict[str, object]  # the language model's own `model.*` settings
    site: str
    kind: Literal["unit-classifier"] = "unit-classifier"


class UnitClassifier(Classifier):
    def __init__(self, settings: UnitClassifierSettings, classes: int) -> None:
        super().__init__()
        self.site, self.reader_kind = settings.site, kind_named(str(settings.reader["kind"]))
        self.reader = self.reader_kind.build(self.reader_kind.settings(**settings.reader), None, 0)
        self.output = nn.Linear(self.reader_units(lambda: self).sites[self.site].width, classes)

    def reader_units(self, build_untrained: Callable[[], "UnitClassifier"]) -> Probeable:
        assert self.reader_kind.probeable
        return self.reader_kind.probeable(self.reader, None, lambda: build_untrained().reader)

    def fit_to(
        self,
        weights: tuple[np.ndarray, np.ndarray],
        validation: tuple[np.ndarray, np.ndarray],
        log_odds: np.ndarray,
    ) -> None:
        """Takes a fitted layer, calibrates it on units and labels, and then shifts its odds."""
        load_linear(self.output, *weights)
        units, labels = map(torch.from_numpy, validation)
        self.calibrate(self.output(units.float())[..., None], labels)
        self.output.bias.data += torch.from_numpy(log_odds).float() / self.mix

    def score_texts(self, featurizer: Featurizer | None, texts: Sequence[str]) -> Iterator[Tensor]:
        if texts:
            found = self.reader_units(lambda: self).read(list(map(clean, texts)), (), [self.site])
            units = torch.from_numpy(found.of_documents[self.site])
            yield self.output(units.to(self.device))[..., None]


KINDS = [
    Kind(
        "unit-classifier",
        UnitClassifierSettings,
        build=lambda settings, _inputs, classes: UnitClassifier(settings, classes),
        task=LABEL,
        reads=(),
        trainable=False,
        probeable=lambda network, _inputs, build_untrained: network.reader_units(build_untrained),
        predicts_on_gpu=True,
    )
]
