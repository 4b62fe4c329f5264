"""What every featurizer has: settings, a vocabulary and arrays, saved as two files."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np
import safetensors.numpy
from torch import Tensor

from textnets.features.ragged import Columns

FILES = ("features.safetensors", "features.json")


@dataclass(frozen=True)
class FeatureSettings:
    kind: Literal["tfidf", "word2vec", "tokens"] = "tfidf"
    max_features: int = field(default=1024, metadata={"ge": 1})
    max_df: float = field(default=0.3, metadata={"gt": 0, "le": 1})
    formula: Literal["sklearn", "thesis"] = "sklearn"
    vectors: str | None = None
    max_words: int = field(default=500_000, metadata={"ge": 1})
    max_tokens: int = field(default=512, metadata={"ge": 1})
    fit_bytes: int = field(default=48_000_000, metadata={"ge": 1})


class Featurizer(ABC):
    def __init__(
        self,
        settings: FeatureSettings,
        vocabulary: Sequence[str],
        arrays: Mapping[str, np.ndarray],
        coverage: float | None = None,
    ) -> None:
        self.settings = settings
        self.vocabulary = list(vocabulary)
        self.index = {word: at for at, word in enumerate(vocabulary)}
        self.arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        self.coverage = coverage  # the share of training words that have a vector

    @property
    def width(self) -> int:
        """How many numbers describe a document."""
        return len(self.vocabulary)

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Columns:
        """The compact form that feature shards store."""

    @abstractmethod
    def tensors(self, columns: Columns) -> tuple[Tensor, ...]:
        """A model's inputs."""

    def files(self) -> dict[str, bytes]:
        description = {
            "settings": asdict(self.settings) | {"vectors": None},  # a path means nothing elsewhere
            "vocabulary": self.vocabulary,
            "coverage": self.coverage,
        }
        contents = safetensors.numpy.save(self.arrays), json.dumps(description).encode()
        return dict(zip(FILES, contents, strict=True))
