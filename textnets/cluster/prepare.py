"""The steps of preparing a corpus, spread over a cluster with Ray Data."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from textnets.cluster.capacity import wait_for_nodes
from textnets.cluster.connection import own_error
from textnets.cluster.mapping import boxed, chunks_of, each, results, unboxed
from textnets.corpus import preparing
from textnets.corpus.parsing import Parser
from textnets.corpus.preparing import Preparation, Transform, Written
from textnets.io.progress import progress_bar
from textnets.io.readers.examples import Reading
from textnets.runs.workers import WorkerSpec

PARTITION_BYTES, MOST_PARTITIONS = 16_000_000, 1024


# A shuffle's task returns a piece for each partition, and Ray keeps any piece under 100 kB in the
# driver's memory, from where it cannot spill.
LEAST_PIECE_BYTES = 400_000


def _parse(parser: Parser, table: pa.Table) -> pa.Table:
    return parser(unboxed(table))


def _boxing(function: Callable[[pa.Table], Any], table: pa.Table) -> pa.Table:
    return boxed([function(table)])


def _write(table: pa.Table, job: Preparation) -> Iterator[pa.Table]:
    for written in preparing.write_shards(table, job):
        yield boxed([written])


class ParsedOnRay:
    def __init__(self, readings: Sequence[tuple[int, Reading]], job: Preparation) -> None:
        self.job = job
        wait_for_nodes(WorkerSpec(1, 1, cpus=1, gpus=0))
        try:
            # Less than a CPU each, so that a file's reader does not cost a parser its place.
            parse = partial(_parse, job.parser(readings))
            with progress_bar("Reading the files", 1) as update:
                self.rows = each(chunks_of(readings), parse, num_cpus=0.5).materialize()
                update(1, "")
        except Exception as error:
            raise own_error(error) from None
        self.size = self.rows.size_bytes()

    def map(self, function: Callable[[pa.Table], Any]) -> Iterable[Any]:
        return results(each(self.rows, partial(_boxing, function)))

    def change(self, transform: Transform) -> None:
        self.rows = each(self.rows, transform)

    def write(self, place: Transform) -> Iterable[Written]:
        partitions = min(math.ceil(self.size / PARTITION_BYTES), MOST_PARTITIONS)
        kept = each(self.rows, partial(preparing.kept_rows, job=self.job))
        context, wanted = kept.context, partitions * LEAST_PIECE_BYTES
        context.shuffle_input_batch_bytes = max(context.shuffle_input_batch_bytes, wanted)
        # Rows with the same key end up in one block.
        by_text = kept.repartition(partitions, keys=["hash"])
        by_shard = each(by_text, place).repartition(partitions, keys=["shard"])
        return results(each(by_shard, partial(_write, job=self.job)))
