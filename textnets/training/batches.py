"""Training batches from shards. Global batch n is a pure function of (shards, seed, n)."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from textnets.features.ragged import BLOCK_ROWS, FeatureColumns, Ragged, Shards, take_rows

Loaded = TypeVar("Loaded")
KEPT_SHARDS = 2  # A corpus with no more than this is read only once.


class _Tape(Generic[Loaded]):
    """Epoch after epoch of shards, each epoch in a new order. The next shard loads ahead.

    `load` gets a shard's number, a generator for shuffling it, and where on the tape it begins.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        seed: int,
        load: Callable[[int, np.random.Generator, int], Loaded],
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
        order, starts = self._layout(epoch)
        shard, start = int(order[place]), epoch * self.epoch_size + starts[place]
        random = np.random.default_rng([self.seed, epoch, shard + 1])
        return self._loader.submit(self.load, shard, random, start)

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
        load = lru_cache(KEPT_SHARDS)(shards.load)

        def cut(shard: int, random: np.random.Generator, _start: int) -> np.ndarray:
            documents = load(shard)
            joined = documents.take(random.permutation(len(documents))).values
            return np.resize(joined, (batch_size, widths[shard]))  # the last row wraps round

        self._tape = _Tape(widths, seed, cut)

    def batch(self, number: int) -> np.ndarray:
        """(batch_size, length + 1). The last byte of one batch is the first of the next."""
        pieces = self._tape.read(number * self.length, self.length + 1)
        return np.concatenate([rows[:, span] for rows, span in pieces], axis=1)


class RowBatches:
    """A batch may span the end of an epoch, so every batch is full and no row is dropped.

    `mine` are the rows of each batch that this worker will ask for. Where it can, it loads no
    others. A shard is then shuffled in blocks, whatever the number of workers.
    """

    def __init__(
        self, shards: Shards[FeatureColumns], batch_size: int, seed: int, mine: slice = slice(None)
    ) -> None:
        self.batch_size, self.rows = batch_size, sum(shards.sizes)
        load, is_mine = lru_cache(KEPT_SHARDS)(shards.load), np.zeros(batch_size, bool)
        is_mine[mine] = True

        def shuffled(
            shard: int, random: np.random.Generator, start: int
        ) -> tuple[FeatureColumns, np.ndarray]:
            size = shards.sizes[shard]
            if not shards.load_rows or len(shards.sizes) <= KEPT_SHARDS:
                return load(shard), random.permutation(size)
            blocks = random.permutation(-(-size // BLOCK_ROWS))
            order = (blocks[:, None] * BLOCK_ROWS + np.arange(BLOCK_ROWS)).ravel()
            wanted = is_mine[(start + np.arange(size)) % batch_size]
            # Another worker's row gets a place past the end, so that asking for it fails.
            places = np.where(wanted, wanted.cumsum() - 1, size)
            return shards.load_rows(shard, order[order < size][wanted]), places

        self._tape = _Tape(shards.sizes, seed, shuffled)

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
