"""Training batches from shards. Global batch n is a pure function of (shards, seed, n)."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from textnets.features.ragged import FeatureColumns, Ragged, Shards, take_rows

Loaded = TypeVar("Loaded")


class _Tape(Generic[Loaded]):
    """Epoch after epoch of shards, each epoch in a new order. The next shard loads ahead."""

    def __init__(
        self, sizes: Sequence[int], seed: int, load: Callable[[int, np.random.Generator], Loaded]
    ) -> None:
        self.sizes, self.seed, self.load = np.asarray(sizes), seed, load
        self.epoch_size = int(self.sizes.sum())
        self._layout = lru_cache(2)(self._lay_out)
        self._loader = ThreadPoolExecutor(1)
        self._loaded: dict[int, Future[Loaded]] = {}

    def _lay_out(self, epoch: int) -> tuple[np.ndarray, list[int]]:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.sizes))
        return order, [0, *itertools.accumulate(self.sizes[order].tolist())]

    def _request(self, turn: int) -> Future[Loaded]:
        if turn in self._loaded:
            return self._loaded[turn]
        epoch, place = divmod(turn, len(self.sizes))
        shard = int(self._layout(epoch)[0][place])
        return self._loader.submit(
            self.load, shard, np.random.default_rng([self.seed, epoch, shard + 1])
        )

    def read(self, start: int, count: int) -> Iterator[tuple[Loaded, slice]]:
        while count > 0:
            epoch, offset = divmod(start, self.epoch_size)
            starts = self._layout(epoch)[1]
            place = bisect.bisect_right(starts, offset) - 1
            turn = epoch * len(self.sizes) + place
            self._loaded = {at: self._request(at) for at in (turn, turn + 1)}
            first, taken = offset - starts[place], min(count, starts[place + 1] - offset)
            yield self._loaded[turn].result(), slice(first, first + taken)
            start, count = start + taken, count - taken


class ByteBatches:
    """Each shard's shuffled documents are joined and cut into one stretch for each batch row."""

    def __init__(self, shards: Shards[Ragged], batch_size: int, length: int, seed: int) -> None:
        self.length = length
        widths = [-(-size // batch_size) for size in shards.sizes]
        load = lru_cache(2)(shards.load)

        def cut(shard: int, random: np.random.Generator) -> np.ndarray:
            documents = load(shard)
            joined = documents.take(random.permutation(len(documents))).values
            return np.resize(joined, (batch_size, widths[shard]))  # the last row wraps round

        self._tape = _Tape(widths, seed, cut)

    def batch(self, number: int) -> np.ndarray:
        """(batch_size, length + 1). The last byte of one batch is the first of the next."""
        pieces = self._tape.read(number * self.length, self.length + 1)
        return np.concatenate([rows[:, span] for rows, span in pieces], axis=1)


class RowBatches:
    """A batch may span the end of an epoch, so every batch is full and no row is dropped."""

    def __init__(self, shards: Shards[FeatureColumns], batch_size: int, seed: int) -> None:
        self.batch_size, self.rows = batch_size, sum(shards.sizes)
        load = lru_cache(2)(shards.load)
        self._tape = _Tape(
            shards.sizes,
            seed,
            lambda shard, random: (load(shard), random.permutation(shards.sizes[shard])),
        )

    def batch(self, number: int, rows: slice) -> FeatureColumns:
        pieces = self._tape.read(number * self.batch_size + rows.start, rows.stop - rows.start)
        return take_rows([(columns, order[span]) for (columns, order), span in pieces])


class Prefetcher(Generic[Loaded]):
    """Builds the same rows of the next batch in a thread, while the device works on this one.

    `build` depends only on its arguments, so when it runs changes nothing.
    """

    def __init__(self, build: Callable[[int, slice], Loaded]) -> None:
        self._build, self._thread = build, ThreadPoolExecutor(1)
        self._ahead: dict[tuple[int, int], tuple[int, Future[Loaded]]] = {}  # by rows

    def __call__(self, number: int, rows: slice) -> Loaded:
        built, batch = self._ahead.get((rows.start, rows.stop), (None, None))
        if batch is None or built != number:
            batch = self._thread.submit(self._build, number, rows)
        following = self._thread.submit(self._build, number + 1, rows)
        self._ahead[rows.start, rows.stop] = number + 1, following
        return batch.result()
