"""Rows of unequal length in two flat arrays, as Arrow stores them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

Loaded = TypeVar("Loaded")
RowNumbers = Sequence[int] | np.ndarray
BLOCK_ROWS = 32  # of a feature shard, which are stored and read together
# Up to this mean length, an index for each value costs less than a slice for each row.
SHORT_ROW = 64


@dataclass(frozen=True)
class Ragged:
    values: np.ndarray
    offsets: np.ndarray  # row i is values[offsets[i] : offsets[i + 1]]

    @classmethod
    def of(cls, rows: Sequence[np.ndarray], dtype: DTypeLike) -> "Ragged":
        offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        values = np.concatenate([np.empty(0, dtype), *rows], dtype=dtype, casting="unsafe")
        return cls(values, offsets)

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        if len(parts) == 1:
            return parts[0]
        offsets = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        values = [part.values[part.offsets[0] : part.offsets[-1]] for part in parts]
        return cls(np.concatenate(values), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def rows(self, rows: RowNumbers) -> list[np.ndarray]:
        chosen = np.asarray(rows, np.int64)
        # As lists, because slicing by NumPy's scalars is slow.
        starts, stops = self.offsets[chosen].tolist(), self.offsets[chosen + 1].tolist()
        return [self.values[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def take(self, rows: RowNumbers) -> "Ragged":
        chosen = np.asarray(rows, np.int64)
        starts = self.offsets[chosen]
        lengths = self.offsets[chosen + 1] - starts
        offsets = np.append(0, lengths.cumsum())
        if offsets[-1] > SHORT_ROW * len(chosen):
            return Ragged.of(self.rows(chosen), self.values.dtype)
        places = (starts - offsets[:-1]).repeat(lengths) + np.arange(offsets[-1])
        return Ragged(self.values[places], offsets)


FeatureColumns = dict[str, Ragged]


def take_rows(parts: Sequence[tuple[FeatureColumns, RowNumbers]]) -> FeatureColumns:
    """The chosen rows of each part, joined in order."""
    return {
        name: Ragged.of(
            [row for part, rows in parts for row in part[name].rows(rows)], column.values.dtype
        )
        for name, column in parts[0][0].items()
    }


def byte_rows(documents: Iterable[bytes]) -> Ragged:
    return Ragged.of([np.frombuffer(document, np.uint8) for document in documents], np.uint8)


@dataclass(frozen=True)
class Shards(Generic[Loaded]):
    sizes: Sequence[int]  # in bytes for a language model, in rows for a classifier
    load: Callable[[int], Loaded]
    # Some rows of a shard, in the order given, for the cost of the blocks that hold them.
    load_rows: Callable[[int, np.ndarray], Loaded] | None = None
