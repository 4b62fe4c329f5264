"""Files to a corpus: parse, group the copies of each text, shuffle, write."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import IO, Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from textnets.corpus.manifest import Corpus, Manifest, Split, publish
from textnets.corpus.shards import SCHEMA, SPLITS, Shard, fingerprint_of, write_shard
from textnets.corpus.splitting import BY_HASH, VALIDATION, SplitRule, place_rows, seeded_hash
from textnets.corpus.text_keys import text_key
from textnets.io.labels import commonest_spellings
from textnets.io.progress import progress_bar
from textnets.io.readers.columns import MULTI_LABEL_HINT
from textnets.io.readers.examples import Reading
from textnets.io.readers.records import Raw
from textnets.io.readers.tally import Tally
from textnets.io.storage import Location
from textnets.io.temporary import temporary_file

logger = logging.getLogger(__name__)

SEVERAL_LABELS_SHARE = 0.1  # of the rows; fewer are likelier to be labels that disagree
REPEATED, MERGED = "repeated text", "merged with a copy"
_PARSED = pa.schema(
    [
        *SCHEMA,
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
    test_fraction: float | None  # None leaves it to `SplitRule`
    seed: int
    drop_repeats: bool
    max_malformed: float
    multi_label: bool = False
    published_validation: bool = False
    exact_labels: bool = False

    @property
    def drops_rows(self) -> bool:
        return self.drop_repeats or self.multi_label


# Sizes by split, file and label; the skipped rows; and how often each label is in a set.
Summary = tuple[pa.Table, pa.Table, Counter[str]]
Origin = dict[str, str | int]  # a row's file and line
Written = tuple[str, Shard | None, Counter[str], Counter[str], list[Origin]]
Placer = Callable[[pa.Table], pa.Table]


class ParsedRows(Protocol):
    """All of the input, in this process or on a cluster."""

    def summaries(self) -> Iterable[Summary]: ...

    def write(self, place: Placer) -> Iterable[Written]: ...


def parse_chunks(chunks: Iterable[tuple[int, Reading, list[Raw]]], seed: int) -> pa.Table:
    rows: list[tuple[Any, ...]] = []
    for given, reading, chunk in chunks:
        file = reading.name
        for line, content in chunk:
            found = reading.example(content)
            if isinstance(found, str):
                rows.append((*[None] * 5, given, file, line, str(found)))
            else:
                fields = found[:4]
                hashed = seeded_hash(text_key(found.text), seed)
                rows.append((*fields, hashed, given, file, line, None))
    columns = list(map(list, zip(*rows, strict=True)))
    return pa.table(columns, schema=_PARSED) if rows else _PARSED.empty_table()


def summarise(table: pa.Table) -> Summary:
    kept = table["reason"].is_null()
    sized = table.append_column("bytes", pc.binary_length(table["text"])).drop_columns("text")
    groups = sized.filter(kept).group_by(["given", "file", "label", "rating"], use_threads=False)
    skipped = sized.filter(pc.invert(kept)).select(["file", "line", "reason"])
    sizes = groups.aggregate([("bytes", "sum"), ("bytes", "count")])
    return sizes, skipped, Counter(pc.list_flatten(table["text_labels"]).to_pylist())


def kept_rows(table: pa.Table, job: Preparation) -> pa.Table:
    """Where a row came from matters only if it may yet be dropped."""
    unused = ["reason"] if job.drops_rows else ["file", "line", "reason"]
    return table.filter(table["reason"].is_null()).drop_columns(unused)


def write_shards(table: pa.Table, job: Preparation) -> Iterator[Written]:
    """`table` holds every row of each of its shards."""
    for key in pc.unique(table["shard"]).to_pylist():
        rows, dropped = table.filter(pc.field("shard") == key).sort_by("order"), []
        counts = Counter(repeat=pc.sum(rows["repeat"]).as_py())
        if job.drops_rows:
            unwanted = pc.field("repeat" if job.drop_repeats else "repeat_in_split")
            dropped = rows.filter(unwanted).select(["file", "line"]).to_pylist()
            rows = rows.filter(~unwanted)
        counts["overlap"] = pc.sum(rows["overlap"], min_count=0).as_py()
        counts["several"] = len(rows) - rows["text_labels"].null_count
        number, split = divmod(key, len(SPLITS))
        name, rows = SPLITS[split], rows.select(SCHEMA.names)
        shard = write_shard(job.out, name, number, rows) if len(rows) else None
        column = pc.list_flatten(rows["text_labels"]) if job.multi_label else rows["label"]
        labels = Counter(column.drop_null().to_pylist())
        yield name, shard, labels, counts, dropped


@dataclass
class _Survey:
    """What parsing found, which is needed before any row can be placed."""

    log: IO[bytes]  # of skipped rows
    tally: Tally = field(default_factory=Tally)
    rows: Counter[int] = field(default_factory=Counter)  # by published split, or BY_HASH
    sizes: Counter[int] = field(default_factory=Counter)

    def add(self, groups: pa.Table, skipped: pa.Table, set_labels: Counter[str]) -> None:
        self.tally.labels += set_labels
        for group in groups.to_pylist():
            self.tally.keep(group["file"], group["label"], group["rating"], group["bytes_count"])
            self.rows[group["given"]] += group["bytes_count"]
            self.sizes[group["given"]] += group["bytes_sum"]
        for row in skipped.to_pylist():
            self.tally.skip(**row)
            self.note(row)

    def note(self, skipped: Origin) -> None:
        self.log.write(json.dumps(skipped).encode() + b"\n")


class ParsedHere:
    def __init__(self, readings: Sequence[tuple[int, Reading]], job: Preparation) -> None:
        chunks = ((given, r, chunk) for given, r in readings for chunk in r.chunks())
        self.table, self.job = parse_chunks(chunks, job.seed), job

    def summaries(self) -> Iterable[Summary]:
        return [summarise(self.table)]

    def write(self, place: Placer) -> Iterable[Written]:
        return write_shards(place(kept_rows(self.table, self.job)), self.job)


def _respelled_and_placed(table: pa.Table, spellings: dict[str, str], place: Placer) -> pa.Table:
    if spellings:
        labels = [spellings.get(label, label) for label in table["label"].to_pylist()]
        sets = [
            own and sorted({spellings.get(label, label) for label in own})
            for own in table["text_labels"].to_pylist()
        ]
        for name, values in (("label", labels), ("text_labels", sets)):
            column = pa.array(values, SCHEMA.field(name).type)
            table = table.set_column(table.column_names.index(name), name, column)
    return place(table)


def _shuffle_and_write(parsed: ParsedRows, survey: _Survey, job: Preparation) -> Manifest:
    rule = SplitRule.of(survey.rows[BY_HASH], job.test_fraction, VALIDATION in survey.rows)
    place = partial(place_rows, rule=rule, shard_counts=rule.shard_counts(survey.sizes))
    spellings = {} if job.exact_labels else commonest_spellings(survey.tally.labels)
    place = partial(_respelled_and_placed, spellings=spellings, place=place)
    shards: dict[str, list[Shard]] = {name: [] for name in SPLITS}
    labels = {name: Counter[str]() for name in SPLITS}
    counts, done, reason = Counter[str](), 0, REPEATED if job.drop_repeats else MERGED
    with progress_bar("Writing shards", survey.rows.total()) as update:
        for name, shard, shard_labels, shard_counts, copies in parsed.write(place):
            for copy in copies:
                survey.note(copy | {"reason": reason})
            shards[name] += [shard] if shard else []
            labels[name] += shard_labels
            counts += shard_counts + Counter(dropped=len(copies))
            done += (shard.rows if shard else 0) + len(copies)
            update(done, f"{done:,} rows")
    assert done == survey.rows.total(), "the shuffle lost or doubled rows"

    if not job.multi_label and counts["several"] > done * SEVERAL_LABELS_SHARE:
        logger.info(MULTI_LABEL_HINT)
    dropped = counts["dropped"]
    return Manifest(
        fingerprint=fingerprint_of([shard for split in shards.values() for shard in split]),
        rows=done - dropped,
        skipped=dict(survey.tally.skipped + Counter({reason: dropped})),
        repeats=counts["repeat"],
        overlap=counts["overlap"],
        labels=dict(sorted(sum(labels.values(), Counter[str]()).items())),
        options={key: value for key, value in asdict(job).items() if key != "out"}
        | {"test_fraction": rule.test},
        splits={
            name: Split(
                rows=sum(shard.rows for shard in shards[name]),
                labels=dict(sorted(labels[name].items())),
                shards=sorted(shards[name], key=lambda shard: shard.file),
            )
            for name in SPLITS
        },
    )


def write_corpus(parsed: ParsedRows, readings: Sequence[Reading], job: Preparation) -> None:
    with temporary_file() as skipped:
        survey = _Survey(skipped)
        for summary in parsed.summaries():
            survey.add(*summary)
        survey.tally.check(readings, job.max_malformed)
        manifest = _shuffle_and_write(parsed, survey, job)
        skipped.seek(0)
        files = [reading.describe() for reading in readings]
        publish(job.out, replace(manifest, files=files), skipped)


def corpus_here(readings: Sequence[tuple[int, Reading]], job: Preparation) -> Corpus:
    """Without Ray. `readings` pairs each file with its published split."""
    write_corpus(ParsedHere(readings, job), [reading for _, reading in readings], job)
    return Corpus.open(job.out)
