"""Where each row goes. It depends on the rows alone, never on their files or their order."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnets.corpus.shards import SCHEMA, SPLITS

VALIDATION_SHARE, VALIDATION_ROWS = 0.1, 10_000
TEST_SHARE, TEST_ROWS = 0.4, 100_000
SHARD_BYTES = 8_000_000
TRAIN, VALIDATION, TEST = range(3)
BY_HASH = -1


def seeded_hash(key: int, seed: int) -> int:
    """Of a text's key, in 63 bits to fit a signed column."""
    digest = hashlib.blake2b(key.to_bytes(8), digest_size=8, key=str(seed).encode()).digest()
    return int.from_bytes(digest) >> 1


def _scramble(keys: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, so that a row's place says nothing of its split."""
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return ((keys ^ keys >> 31) >> 1).astype(np.int64)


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


def place_rows(table: pa.Table, rule: SplitRule, shard_counts: tuple[int, ...]) -> pa.Table:
    """Gives each row a split, a shard and an order. `table` holds every copy of each of its texts.

    Texts with the same key share a split but not a place, because a common text would otherwise
    fill whole batches. Only identical texts count as repeats.
    """
    origin = [name for name in ("file", "line") if name in table.column_names]
    # Held-out copies sort first, so that they are the ones --drop-repeats keeps.
    keys = [
        ("hash", "ascending"),
        ("text", "ascending"),
        ("given", "descending"),
        ("label", "ascending"),
        ("rating", "ascending"),
        *((name, "ascending") for name in origin),
    ]
    table = table.sort_by(keys)
    hashes, given = table["hash"].to_numpy(), table["given"].to_numpy()
    is_first = np.ones(len(table), bool)
    is_first[1:] = pc.not_equal(table["text"][1:], table["text"][:-1]).to_numpy()
    first, text = np.flatnonzero(is_first), is_first.cumsum() - 1
    copies, copy = np.diff(first, append=len(table)), np.arange(len(table)) - first[text]
    variant = np.arange(len(table)) - hashes.searchsorted(hashes)
    split = np.where(given == BY_HASH, rule.splits(hashes), given)
    order = _scramble(
        hashes.astype(np.uint64) + variant.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    )

    labels, text_labels = table["label"].to_pylist(), table["text_labels"].to_pylist()
    repeat_in_split = copy > 0
    for start, count in zip(first[copies > 1], copies[copies > 1], strict=True):
        rows = slice(start, start + count)
        repeat_in_split[start + np.unique(split[rows], return_index=True)[1]] = False
        if text_labels[start] is None:
            distinct = sorted(set(filter(None, labels[rows])))
            text_labels[rows] = [distinct if len(distinct) > 1 else None] * count
        else:  # sets are joined within a split, so that a published test set keeps its own labels
            for part in np.unique(split[rows]):
                same = start + np.flatnonzero(split[rows] == part)
                text_labels[same[~repeat_in_split[same]][0]] = sorted(
                    {label for row in same for label in text_labels[row]}
                )
    columns = {
        **{name: table[name] for name in ("text", "label", "rating", *origin)},
        "text_labels": pa.array(text_labels, SCHEMA.field("text_labels").type),
        "shard": order % np.array(shard_counts)[split] * len(SPLITS) + split,
        "order": order,
        "repeat": copy > 0,
        "repeat_in_split": repeat_in_split,
        "overlap": split != split[first[text]],
    }
    return pa.table(columns)
