"""Where each row goes. It depends on the rows alone, never on their files or their order."""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnets.corpus.shards import SCHEMA, SPLITS
from textnets.corpus.text_keys import scrambled

VALIDATION_SHARE, VALIDATION_ROWS = 0.1, 10_000
TEST_SHARE, TEST_ROWS = 0.4, 100_000
SHARD_BYTES = 8_000_000
TRAIN, VALIDATION, TEST = range(3)
BY_HASH = -1


def seeded_hash(key: int, seed: int) -> int:
    """Of a text's key, in 63 bits to fit a signed column."""
    digest = hashlib.blake2b(key.to_bytes(8), digest_size=8, key=str(seed).encode()).digest()
    return int.from_bytes(digest) >> 1


@dataclass(frozen=True)
class SplitRule:
    test: float  # shares of the rows that no published split claims
    validation: float

    @classmethod
    def of(cls, rows: int, test: float | None, has_validation: bool) -> "SplitRule":
        test = min(TEST_SHARE, TEST_ROWS / max(rows, 1)) if test is None else test
        share = min(VALIDATION_SHARE * (1 - test), VALIDATION_ROWS / max(rows, 1))
        return cls(test, 0 if has_validation else share)

    def splits(self, hashes: np.ndarray) -> np.ndarray:
        place = hashes / 2.0**63
        return np.select(
            [place < self.test, place < self.test + self.validation], [TEST, VALIDATION], TRAIN
        )

    def shard_counts(self, sizes: dict[int, int]) -> tuple[int, ...]:
        """From the bytes of text by given split, or BY_HASH."""
        shares = (1 - self.test - self.validation, self.validation, self.test)
        return tuple(
            max(math.ceil((share * sizes.get(BY_HASH, 0) + sizes.get(split, 0)) / SHARD_BYTES), 1)
            for split, share in enumerate(shares)
        )


def _shared_labels(table: pa.Table, runs: Iterable[slice], split: np.ndarray) -> pa.Array:
    """Returns `text_labels`, with what the identical texts in each run say about each other."""
    labels, sets = table["label"].to_pylist(), table["text_labels"].to_pylist()
    for run in runs:
        rows = range(run.start, run.stop)
        if len(distinct := sorted(set(filter(None, labels[run])))) > 1:
            sets[run] = [None if label is None else distinct for label in labels[run]]
        elif not distinct:
            # Sets are joined within a split, so that a published test set keeps its own labels.
            for part in np.unique(split[run]):
                same = [row for row in rows if split[row] == part]
                if given := [sets[row] for row in same if sets[row] is not None]:
                    sets[same[0]] = sorted({label for own in given for label in own})
    return pa.array(sets, SCHEMA.field("text_labels").type)


def place_rows(
    table: pa.Table,
    rule: SplitRule,
    shard_counts: tuple[int, ...],
    move: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> pa.Table:
    """Gives each row a split, a shard and an order. `table` holds every copy of each of its texts.

    A row's `owner` decides its split, unless `move` gives that owner another. Texts with the same
    key do not share a place, because a common text would otherwise fill whole batches. Only
    identical texts count as repeats.
    """
    decided = ("hash", "text", "given", "text_labels")
    # Held-out copies sort first, so that they are the ones --drop-repeats keeps.
    keys = [
        ("hash", "ascending"),
        ("text", "ascending"),
        ("given", "descending"),
        *((name, "ascending") for name in table.column_names if name not in decided),
    ]
    table = table.sort_by(keys)
    hashes, given = table["hash"].to_numpy(), table["given"].to_numpy()
    is_first = np.ones(len(table), bool)
    is_first[1:] = pc.not_equal(table["text"][1:], table["text"][:-1]).to_numpy()
    first, text = np.flatnonzero(is_first), is_first.cumsum() - 1
    copies, copy = np.diff(first, append=len(table)), np.arange(len(table)) - first[text]
    variant = np.arange(len(table)) - hashes.searchsorted(hashes)
    owners = table["owner"].to_numpy()
    by_hash = rule.splits(owners)
    split = np.where(given == BY_HASH, move(owners, by_hash), given)
    order = scrambled(
        hashes.astype(np.uint64) + variant.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    )
    runs = map(slice, first[copies > 1], (first + copies)[copies > 1])
    repeat_in_split = np.ones(len(table), bool)
    repeat_in_split[np.unique(text * len(SPLITS) + split, return_index=True)[1]] = False
    columns = {
        **{name: table[name] for name in table.column_names},
        "text_labels": _shared_labels(table, runs, split),
        "moved": (given == BY_HASH) & (split != by_hash),
        "shard": order % np.array(shard_counts)[split] * len(SPLITS) + split,
        "order": order,
        "repeat": copy > 0,
        "repeat_in_split": repeat_in_split,
        "overlap": split != split[first[text]],
    }
    return pa.table(columns)
