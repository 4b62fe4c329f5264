"""Files to a corpus with Ray Data: parse, group the copies of each text, shuffle, write."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import ray.data

from textnets.cluster.connection import own_error
from textnets.cluster.mapping import boxed, chunks_of, each, results, unboxed
from textnets.corpus.manifest import publish
from textnets.corpus.shards import SCHEMA, SPLITS, Shard, fingerprint_of, write_shard
from textnets.corpus.splitting import BY_HASH, VALIDATION, SplitRule, place_rows, text_hash
from textnets.io.progress import progress_bar
from textnets.io.readers.examples import Example, Reading, Tally
from textnets.io.storage import Location

PARTITION_BYTES, MOST_PARTITIONS = 16_000_000, 1024
REPEATED = "repeated text"
_PARSED = pa.schema(
    [
        *(SCHEMA.field(name) for name in Example._fields),
        ("hash", pa.int64()),
        ("given", pa.int8()),  # the published split, or BY_HASH
        ("file", pa.string()),
        ("line", pa.int64()),
        ("reason", pa.string()),  # null for a row that is kept
    ]
)


@dataclass(frozen=True)
class Preparation:
    out: Location
    test_fraction: float
    seed: int
    drop_repeats: bool
    max_malformed: float


def _parse(table: pa.Table, seed: int) -> pa.Table:
    rows: list[tuple[Any, ...]] = []
    for given, reading, chunk in unboxed(table):
        file = reading.name
        for line, content in chunk:
            found = reading.example(content)
            if isinstance(found, Example):
                rows.append((*found, text_hash(found.text, seed), given, file, line, None))
            else:
                rows.append((None, None, None, None, given, file, line, str(found)))
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=_PARSED)


def _summarise(table: pa.Table) -> pa.Table:
    kept = table["reason"].is_null()
    sized = table.append_column("bytes", pc.binary_length(table["text"])).drop_columns("text")
    groups = sized.filter(kept).group_by(["given", "file", "label"], use_threads=False)
    skipped = sized.filter(pc.invert(kept)).select(["file", "line", "reason"])
    return boxed([(groups.aggregate([("bytes", "sum"), ("bytes", "count")]), skipped)])


def _kept(table: pa.Table, job: Preparation) -> pa.Table:
    """Where a row came from matters only if it may yet be dropped."""
    unused = ["reason"] if job.drop_repeats else ["file", "line", "reason"]
    return table.filter(table["reason"].is_null()).drop_columns(unused)


def _write(table: pa.Table, job: Preparation) -> Iterator[pa.Table]:
    for key in pc.unique(table["shard"]).to_pylist():
        rows, dropped = table.filter(pc.field("shard") == key).sort_by("order"), []
        counts = Counter({flag: pc.sum(rows[flag]).as_py() for flag in ("repeat", "overlap")})
        if job.drop_repeats:
            dropped = rows.filter(pc.field("repeat")).select(["file", "line"]).to_pylist()
            rows = rows.filter(~pc.field("repeat"))
        number, split = divmod(key, len(SPLITS))
        name, rows = SPLITS[split], rows.select(SCHEMA.names)
        shard = write_shard(job.out, name, number, rows) if len(rows) else None
        labels = Counter(rows["label"].drop_null().to_pylist())
        yield boxed([(name, shard, labels, counts, dropped)])


@dataclass
class _Survey:
    """What parsing found, which is needed before any row can be placed."""

    log: IO[bytes]  # of skipped rows
    tally: Tally = field(default_factory=Tally)
    rows: Counter[int] = field(default_factory=Counter)  # by published split, or BY_HASH
    sizes: Counter[int] = field(default_factory=Counter)

    def add(self, groups: pa.Table, skipped: pa.Table) -> None:
        for group in groups.to_pylist():
            self.tally.keep(group["file"], group["label"], group["bytes_count"])
            self.rows[group["given"]] += group["bytes_count"]
            self.sizes[group["given"]] += group["bytes_sum"]
        for row in skipped.to_pylist():
            self.tally.skip(**row)
            self.note(row)

    def note(self, skipped: dict[str, Any]) -> None:
        self.log.write(json.dumps(skipped).encode() + b"\n")


def _shuffle_and_write(
    parsed: ray.data.Dataset, survey: _Survey, job: Preparation
) -> dict[str, Any]:
    rule = SplitRule.of(survey.rows[BY_HASH], job.test_fraction, VALIDATION in survey.rows)
    place = partial(place_rows, rule=rule, shard_counts=rule.shard_counts(survey.sizes))
    partitions = min(math.ceil(parsed.size_bytes() / PARTITION_BYTES), MOST_PARTITIONS)
    # Rows with the same key end up in one block.
    by_text = each(parsed, partial(_kept, job=job)).repartition(partitions, keys=["hash"])
    by_shard = each(by_text, place).repartition(partitions, keys=["shard"])
    written = each(by_shard, partial(_write, job=job))

    shards: dict[str, list[Shard]] = {name: [] for name in SPLITS}
    labels = {name: Counter[str]() for name in SPLITS}
    counts, done = Counter[str](), 0
    with progress_bar("Writing shards", survey.rows.total()) as update:
        for name, shard, shard_labels, shard_counts, copies in results(written):
            for copy in copies:
                survey.note(copy | {"reason": REPEATED})
            shards[name] += [shard] if shard else []
            labels[name] += shard_labels
            counts += shard_counts
            done += (shard.rows if shard else 0) + len(copies)
            update(done, f"{done:,} rows")
    assert done == survey.rows.total(), "the shuffle lost or doubled rows"

    dropped = counts["repeat"] * job.drop_repeats
    return {
        "fingerprint": fingerprint_of([s for split in shards.values() for s in split]),
        "rows": done - dropped,
        "skipped": dict(survey.tally.skipped + Counter({REPEATED: dropped})),
        "repeats": counts["repeat"],
        "overlap": 0 if job.drop_repeats else counts["overlap"],
        "labels": dict(sorted(sum(labels.values(), Counter[str]()).items())),
        "options": {key: value for key, value in asdict(job).items() if key != "out"},
        "splits": {
            name: {
                "rows": sum(shard.rows for shard in shards[name]),
                "labels": dict(sorted(labels[name].items())),
                "shards": [asdict(shard) for shard in sorted(shards[name], key=lambda s: s.file)],
            }
            for name in SPLITS
        },
    }


def prepare_corpus(readings: Sequence[tuple[int, Reading]], job: Preparation) -> dict[str, Any]:
    """`readings` pairs each file with its published split. Returns the manifest."""
    try:
        # Less than a CPU each, so that a file's reader does not cost a parser its place.
        parse = partial(_parse, seed=job.seed)
        parsed = each(chunks_of(readings), parse, num_cpus=0.5).materialize()
    except Exception as error:
        raise own_error(error) from None
    with tempfile.TemporaryFile() as skipped:
        survey = _Survey(skipped)
        for summary in results(each(parsed, _summarise)):
            survey.add(*summary)
        survey.tally.check(job.max_malformed)
        manifest = _shuffle_and_write(parsed, survey, job)
        manifest["files"] = [reading.describe() for _, reading in readings]
        skipped.seek(0)
        publish(job.out, manifest, skipped)
    return manifest
