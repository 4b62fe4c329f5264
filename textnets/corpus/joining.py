"""Finding the families of near copies that a split by hash would divide, and a split for each.

Only the held-out rows are indexed, and all rows are streamed past them, so the time is linear.
Each function that takes a table runs on one part of the parsed rows, on any machine.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from textnets.corpus.copies import (
    BACKGROUND_TEXTS,
    CopyIndex,
    Matches,
    background_of,
    joined_keys,
    too_large,
)
from textnets.corpus.learned import SKETCH_BYTES
from textnets.corpus.splitting import BY_HASH, SplitRule
from textnets.corpus.text_keys import scrambled

MOST_INDEXED_ROWS = 1_000_000
MapTables = Callable[[Callable[[pa.Table], Any]], Iterable[Any]]


@dataclass(frozen=True)
class Moves:
    """The rows with these values of `owner` take the split of their family."""

    owners: np.ndarray  # sorted
    splits: np.ndarray

    def apply(self, owners: np.ndarray, splits: np.ndarray) -> np.ndarray:
        if not len(self.owners):
            return splits
        at = self.owners.searchsorted(owners).clip(max=len(self.owners) - 1)
        return np.where(self.owners[at] == owners, self.splits[at], splits)


def sketch_column(sketches: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(sketches.tobytes())]
    return pa.Array.from_buffers(pa.binary(SKETCH_BYTES), len(sketches), buffers)


def _free_rows(table: pa.Table, share: float = 1) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the hashes, owners and sketches of the first `share` of the rows split by hash."""
    is_free = table["reason"].is_null().to_numpy() & (table["given"].to_numpy() == BY_HASH)
    is_wanted = table["owner"].to_numpy() / 2.0**63 < share
    table = table.select(["hash", "owner", "sketch"]).filter(is_free & is_wanted)
    sketches = np.frombuffer(b"".join(table["sketch"].to_pylist()), np.uint8)
    return table["hash"].to_numpy(), table["owner"].to_numpy(), sketches.reshape(-1, SKETCH_BYTES)


def _matched_owners(index: CopyIndex, table: pa.Table) -> Matches:
    _, owners, sketches = _free_rows(table)
    matches = index.matches(sketches)
    return matches._replace(other=owners[matches.other])


def family_moves(map_tables: MapTables, rule: SplitRule, rows: int) -> Moves:
    """`rows` is the number of those that are split by hash."""
    nothing = np.zeros(0, np.int64)
    if not rows or not (held_out := rule.test + rule.validation):
        return Moves(nothing, nothing)
    # The lowest hashes are the held-out ones.
    share = min(max(held_out, BACKGROUND_TEXTS / rows), MOST_INDEXED_ROWS / rows)
    parts = zip(*map_tables(partial(_free_rows, share=share)), strict=True)
    hashes, owners, sketches = map(np.concatenate, parts)
    order = np.lexsort([owners, hashes])  # The result must not depend on the order of the files.
    hashes, owners, index = hashes[order], owners[order], CopyIndex(sketches[order])
    matches = Matches.join(list(map_tables(partial(_matched_owners, index))))
    copies = index.confirmed(matches, background_of(hashes, index.sketches))
    first, second = owners[copies.indexed], copies.other
    members = np.union1d(first[first != second], second[first != second])
    # Held-out rows have low hashes, so the one that decides is chosen by another order.
    ranks = scrambled(members)
    families = joined_keys(ranks, scrambled(first), scrambled(second))
    deciding = members[ranks.argsort()][np.sort(ranks).searchsorted(families)]
    sampled = families[members.searchsorted(owners[np.isin(owners, members)])]
    # A huge family stays divided, and scores then leave out the copies of its learned rows.
    is_joined = ~np.isin(families, too_large(sampled, len(owners)))
    return Moves(members[is_joined], rule.splits(deciding[is_joined]))
