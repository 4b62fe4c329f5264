from collections import Counter
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wait_for
from textnets.features.ragged import Ragged, Shards
from textnets.training.batches import ByteBatches, Prefetcher, RowBatches

SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=4)


def numbered(sizes):
    starts = np.cumsum([0, *sizes])
    return lambda shard: np.arange(starts[shard], starts[shard + 1])


def byte_shards(sizes):
    return Shards(sizes, lambda shard: Ragged.of([numbered(sizes)(shard)], np.uint8))


@given(SIZES, st.integers(1, 6), st.integers(1, 9))
def test_each_lane_continues_from_batch_to_batch(sizes, lanes, length):
    stream = ByteBatches(byte_shards(sizes), lanes, length, seed=1)
    batches = [stream.batch(number) for number in range(12)]
    for batch, following in pairwise(batches):
        assert (batch[:, -1] == following[:, 0]).all()
    one_long_window = ByteBatches(byte_shards(sizes), lanes, 12 * length, seed=1).batch(0)
    assert (np.hstack([batch[:, :-1] for batch in batches]) == one_long_window[:, :-1]).all()


def test_lanes_are_running_text_and_cover_all_of_it():
    epoch = ByteBatches(byte_shards([100]), 4, 24, seed=0).batch(0)
    assert (np.diff(epoch.astype(int)) == 1).all()
    assert sorted(epoch.flat) == list(range(100))


@given(SIZES, st.integers(1, 16), st.integers(0, 50))
def test_a_batch_depends_only_on_its_number(sizes, size, number):
    def stream():
        rows = numbered(sizes)
        return RowBatches(Shards(sizes, lambda s: {"x": Ragged.of(rows(s)[:, None], int)}), size, 0)

    in_order = stream()
    seen = np.concatenate(
        [in_order.batch(n, slice(0, size))["x"].values for n in range(number + 1)]
    )
    by_worker = [stream().batch(number, slice(row, row + 1))["x"].values[0] for row in range(size)]
    assert by_worker == seen[-size:].tolist()
    epochs = len(seen) // sum(sizes)
    assert set(Counter(seen[: epochs * sum(sizes)]).values()) <= {epochs}


def test_the_next_batch_is_built_before_it_is_asked_for_and_only_once():
    built, rows = [], [slice(0, 2), slice(2, 3)]
    batch = Prefetcher(lambda number, part: built.append((number, part)) or (number, part))
    asked = [(number, part) for number in (5, 6, 7) for part in rows]
    assert [batch(*key) for key in asked] == asked
    wait_for(lambda: (8, rows[1]) in built, 10)
    assert len(built) == 8
    assert batch(0, rows[0]) == (0, rows[0])
