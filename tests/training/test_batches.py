from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import wait_for
from textnets.corpus.shards import Shard
from textnets.errors import UserError
from textnets.features.cache import FeatureSet
from textnets.features.ragged import BLOCK_ROWS, Ragged, Shards
from textnets.io.storage import Location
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


def stored_features(folder, sizes):
    """Each row has its own number, and enough else to be worth not reading."""
    features, rows = FeatureSet(Location.of(folder)), numbered(sizes)
    noise = np.random.default_rng(0).normal(size=(max(sizes), 500))
    featurizer = SimpleNamespace(encode=lambda own: {"x": Ragged.of(noise[: len(own)], np.float32)})
    shards = [Shard(f"train/{n}.parquet", size, 0) for n, size in enumerate(sizes)]
    for number, shard in enumerate(shards):
        labels = Ragged.of(rows(number)[:, None], np.int32)
        features.write_shard(shard.file, featurizer, rows(number), labels)
    features.publish([], shards)
    return features.training_rows()


@pytest.mark.parametrize(("size", "workers"), [(1, 1), (7, 3), (100, 2), (300, 8)])
def test_workers_that_load_their_own_rows_get_the_batches_of_one(size, workers, tmp_path):
    shards = stored_features(tmp_path, sizes := [70, 1, 64, 45])
    shares = [
        slice(size * rank // workers, size * (rank + 1) // workers) for rank in range(workers)
    ]
    alone, each = RowBatches(shards, size, 0), [RowBatches(shards, size, 0, own) for own in shares]
    seen = []
    for number in range(2 * sum(sizes) // size + 1):
        whole = alone.batch(number, slice(0, size))["label"].values.tolist()
        parts = [
            one.batch(number, own)["label"].values for one, own in zip(each, shares, strict=True)
        ]
        assert np.concatenate(parts).tolist() == whole
        seen += whole
    first, second = seen[: sum(sizes)], seen[sum(sizes) : 2 * sum(sizes)]
    assert first != second and sorted(first) == sorted(second) == list(range(sum(sizes)))


def test_a_worker_decodes_only_the_blocks_that_hold_its_rows(tmp_path, monkeypatch):
    shards, decoded, read = (
        stored_features(tmp_path, [2048] * 3),
        [],
        pq.ParquetFile.read_row_groups,
    )

    def counted(file, groups, **options):
        decoded.append(len(groups) * BLOCK_ROWS)
        return read(file, groups, **options)

    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", counted)
    batches = RowBatches(shards, 512, 0, slice(64, 128))
    assert len(batches.batch(0, slice(64, 128))["x"]) == 64
    assert set(decoded) == {2048 // 8}
    with pytest.raises(IndexError):
        batches.batch(0, slice(0, 64))


def test_a_damaged_block_is_named(tmp_path):
    shards, file = stored_features(tmp_path, [64] * 3), tmp_path / "train/0.parquet"
    content = bytearray(file.read_bytes())
    content[1000] ^= 1
    file.write_bytes(content)
    with pytest.raises(UserError, match=r"0\.parquet is missing or damaged\. Delete"):
        shards.load_rows(0, np.arange(3))
