"""One vector for a document: the thesis's two ways, and a frozen encoder's."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import FeatureColumns, Ragged
from textnets.features.text import terms, words


class Tfidf(Featurizer):
    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        columns, weights = [], []
        for text in texts:
            own = terms(text, self.tokeniser)
            found = [self.index[term] for term in own if term in self.index]
            column, count = np.unique(np.array(found, np.int32), return_counts=True)
            if self.settings.formula == "thesis":
                weight = np.log1p(count) * self.arrays["idf"][column]
            else:
                weight = (1 + np.log(count)) * self.arrays["idf"][column]
                weight /= np.linalg.norm(weight) or 1
            columns.append(column)
            weights.append(weight)
        return {"column": Ragged.of(columns, np.int32), "weight": Ragged.of(weights, np.float32)}

    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        column = columns["column"]
        dense = np.zeros((len(column), self.width), np.float32)
        rows = np.repeat(np.arange(len(column)), column.lengths)
        dense[rows, column.values] = columns["weight"].values
        return (torch.from_numpy(dense),)


class MeanVectors(Featurizer):
    @property
    def width(self) -> int:
        return self.arrays["vectors"].shape[1]

    def find(self, word: str) -> int | None:
        row = self.index.get(word)
        return self.index.get(word.lower()) if row is None else row

    def _mean(self, text: str) -> np.ndarray:
        rows, shares, count = [], [], 0
        for word in words(text, self.tokeniser):
            row = self.find(word)
            # An unknown word stands for the mean of its characters.
            parts = [row] if row is not None else [c for c in map(self.find, word) if c is not None]
            if parts:
                rows += parts
                shares += [1 / len(parts)] * len(parts)
                count += 1
        distinct, which = np.unique(np.array(rows, np.int64), return_inverse=True)
        return np.bincount(which, shares) @ self.arrays["vectors"][distinct] / max(count, 1)

    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        return {"vector": Ragged.of([self._mean(text) for text in texts], np.float32)}

    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        return (torch.from_numpy(columns["vector"].values.reshape(-1, self.width)),)


class Encoded(Featurizer):
    @property
    def width(self) -> int:
        return self.encoder_width

    def encode(self, texts: Sequence[str]) -> FeatureColumns:
        return self.encoder_columns(texts)

    def tensors(self, columns: FeatureColumns) -> tuple[Tensor, ...]:
        return self.encoder_tensors(columns)
