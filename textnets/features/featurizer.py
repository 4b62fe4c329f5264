"""What every featurizer has: settings, a vocabulary and arrays, saved as two files."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from textnets.features.ragged import FeatureColumns, Ragged
from textnets.features.text import LATEST_TOKENISER

FILES = ("features.safetensors", "features.json")
Embed = Callable[[list[str]], np.ndarray]
HUGGING_FACE = "hf:"


@dataclass(frozen=True)
class StaticVectors:
    origin: str  # the encoder that they come from, with its revision
    pieces: Sequence[str]
    vectors: np.ndarray


@dataclass(frozen=True)
class FeatureSettings:
    kind: Literal["tfidf", "word2vec", "tokens", "encoder"] = "tfidf"
    max_features: int = field(default=1024, metadata={"ge": 1})
    max_df: float = field(default=0.3, metadata={"gt": 0, "le": 1})
    formula: Literal["sklearn", "thesis"] = "sklearn"
    vectors: str | None = None
    max_words: int = field(default=500_000, metadata={"ge": 1})
    max_tokens: int = field(default=512, metadata={"ge": 1})
    max_ngrams: int = field(default=400_000, metadata={"ge": 0})
    fit_bytes: int = field(default=48_000_000, metadata={"ge": 1})
    encoder: str | None = None
    teacher: str | None = None  # the classifier that labels the unlabelled rows

    @property
    def has_static_vectors(self) -> bool:
        return bool(self.vectors and self.vectors.startswith(HUGGING_FACE))


class Featurizer(ABC):
    embed: Embed  # the frozen encoder, if there is one. Whoever holds that model sets it.

    def __init__(
        self,
        settings: FeatureSettings,
        vocabulary: Sequence[str],
        arrays: Mapping[str, np.ndarray],
        coverage: float | None = None,
        tokeniser: int = LATEST_TOKENISER,
    ) -> None:
        self.settings = settings
        self.tokeniser = tokeniser  # the version that it was fitted with
        self.vocabulary = list(vocabulary)
        self.index = {word: at for at, word in enumerate(vocabulary)}
        self.arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        self.coverage = coverage  # the share of training words that have a vector

    @property
    def width(self) -> int:
        """How many numbers describe a document."""
        return len(self.vocabulary)

    @property
    def encoder_width(self) -> int:
        return len(self.arrays.get("encoder_mean", ()))

    @property
    def static_vectors(self) -> StaticVectors | None:
        if (vectors := self.arrays.get("static_vectors")) is None:
            return None
        return StaticVectors(self.settings.vectors or "", self.vocabulary, vectors)

    def fit_encoder(self, embed: Embed, texts: Sequence[str]) -> None:
        """Every unit gets the same spread, and a whole vector about unit length."""
        self.embed, vectors = embed, embed(list(texts))
        spread = vectors.std(0) + 0.1 * vectors.std(0).mean() + 1e-12
        scale = (spread * vectors.shape[1] ** 0.5).astype(np.float32)
        self.arrays |= {"encoder_mean": vectors.mean(0), "encoder_scale": scale}

    def encoder_columns(self, texts: Sequence[str]) -> FeatureColumns:
        if not self.encoder_width:
            return {}
        vectors = self.embed(list(texts))
        scaled = (vectors - self.arrays["encoder_mean"]) / self.arrays["encoder_scale"]
        return {"encoded": Ragged.of(list(scaled), np.float32)}

    def encoder_tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        width = self.encoder_width
        return (torch.from_numpy(columns["encoded"].values.reshape(-1, width)),) if width else ()

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        """The compact form that feature shards store."""

    @abstractmethod
    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        """A model's inputs."""

    def files(self) -> dict[str, bytes]:
        # A path is no use elsewhere, but the origin of static vectors is.
        vectors = self.settings.vectors if self.settings.has_static_vectors else None
        description = {
            "settings": asdict(self.settings) | {"vectors": vectors, "teacher": None},
            "tokeniser": self.tokeniser,
            "vocabulary": self.vocabulary,
            "coverage": self.coverage,
        }
        contents = safetensors.numpy.save(self.arrays), json.dumps(description).encode()
        return dict(zip(FILES, contents, strict=True))
