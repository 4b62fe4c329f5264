"""Raw records to a table of rows, with the hashes and sketches that decide their splits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from textnets.corpus.joining import sketch_column
from textnets.corpus.shards import DATE, GROUP, SCHEMA
from textnets.corpus.sketches import sketches_of
from textnets.corpus.splitting import BY_HASH, TEST, seeded_hash
from textnets.corpus.text_keys import group_key, text_key
from textnets.io.readers.examples import Reading
from textnets.io.readers.records import Raw
from textnets.io.rows import Row

Chunk = tuple[int, Reading, list[Raw]]  # records of one file, after the file's published split
KEPT = "kept "  # begins the names of the user's columns, until a shard is written
_SKIPPED = Row("")


@dataclass(frozen=True)
class Parser:
    seed: int
    test_after: datetime | None
    has_groups: bool
    has_dates: bool
    kept: tuple[str, ...]

    @classmethod
    def of(cls, readings: Sequence[Reading], seed: int, test_after: datetime | None) -> "Parser":
        roles = [reading.roles for reading in readings]
        kept = sorted({name for own in roles for name in own.kept})
        has_groups, has_dates = any(own.group for own in roles), any(own.date for own in roles)
        return cls(seed, test_after, has_groups, has_dates, tuple(kept))

    def _given_split(self, of_file: int, row: Row) -> int:
        is_later = self.test_after and row.date and row.date > self.test_after
        return TEST if is_later and of_file == BY_HASH else of_file

    def __call__(self, chunks: Iterable[Chunk]) -> pa.Table:
        """A record that is skipped has a `reason`, and no text."""
        rows, reasons, given, files, lines = [], [], [], [], []
        for split, reading, chunk in chunks:
            for line, content in chunk:
                found = reading.example(content)
                rows.append(_SKIPPED if isinstance(found, str) else found)
                reasons.append(str(found) if isinstance(found, str) else None)
                given.append(self._given_split(split, rows[-1]))
                lines.append(line)
            files += [reading.name] * len(chunk)
        return pa.table(
            self._stored_columns(rows)
            | self._splitting_columns(rows)
            | {
                "given": pa.array(given, pa.int8()),
                "file": pa.array(files, pa.string()),
                "line": pa.array(lines, pa.int64()),
                "reason": pa.array(reasons, pa.string()),
            }
        )

    def _stored_columns(self, rows: Sequence[Row]) -> dict[str, pa.Array]:
        columns = {
            field.name: pa.array([getattr(row, field.name) for row in rows], field.type)
            for field in [*SCHEMA, *[DATE] * self.has_dates]
        }
        if self.has_groups:  # A group is often a person's name, so only its key is stored.
            keys = [row.group and f"{group_key(row.group):016x}" for row in rows]
            columns[GROUP.name] = pa.array(keys, GROUP.type)
        for name in self.kept:
            cells = [(row.kept or {}).get(name) for row in rows]
            columns[KEPT + name] = pa.array(cells, pa.string())
        return columns

    def _splitting_columns(self, rows: Sequence[Row]) -> dict[str, pa.Array]:
        """A row's `owner` is the hash of its group, or else of its text."""
        hashes = [seeded_hash(text_key(row.text), self.seed) for row in rows]
        owners = [
            seeded_hash(group_key(row.group), self.seed) if row.group else own
            for row, own in zip(rows, hashes, strict=True)
        ]
        return {
            "hash": pa.array(hashes, pa.int64()),
            "owner": pa.array(owners, pa.int64()),
            "sketch": sketch_column(sketches_of([row.text for row in rows])),
        }


def stored_columns(table: pa.Table) -> pa.Table:
    """Returns what a shard holds. A kept column that has one of our names gets `input_` first."""
    names = {name: name for name in Row._fields[:-1] if name in table.column_names}
    for name in (name for name in table.column_names if name.startswith(KEPT)):
        free = name.removeprefix(KEPT)
        while free in (*Row._fields, *names.values()):
            free = f"input_{free}"
        names[name] = free
    return table.select(list(names)).rename_columns(list(names.values()))
