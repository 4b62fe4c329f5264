"""Files to a corpus: parse, group the copies of each text, shuffle, write."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import IO, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textnets.corpus.joining import family_moves
from textnets.corpus.manifest import Corpus, Manifest, Split, publish
from textnets.corpus.parsing import Parser, stored_columns
from textnets.corpus.shards import SCHEMA, SPLITS, Shard, fingerprint_of, write_shard
from textnets.corpus.splitting import BY_HASH, TEST, VALIDATION, SplitRule, place_rows
from textnets.errors import UserError
from textnets.io.labels import commonest_spellings
from textnets.io.progress import progress_bar
from textnets.io.readers.columns import MULTI_LABEL_HINT
from textnets.io.readers.examples import Reading
from textnets.io.readers.tally import Tally
from textnets.io.storage import Location
from textnets.io.temporary import temporary_file

logger = logging.getLogger(__name__)

SEVERAL_LABELS_SHARE = 0.1  # of the rows; fewer are likelier to be labels that disagree
REPEATED, MERGED = "repeated text", "merged with a copy"
DIVIDED = "its group is in a held-out part"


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
    test_after: datetime | None = None

    @property
    def drops_rows(self) -> bool:
        return self.drop_repeats or self.multi_label

    def parser(self, readings: Sequence[tuple[int, Reading]]) -> Parser:
        return Parser.of([reading for _, reading in readings], self.seed, self.test_after)


# Sizes by split, file and label; the skipped rows; and how often each label is in a set.
Summary = tuple[pa.Table, pa.Table, Counter[str]]
Origin = dict[str, str | int]  # a row's file and line
Written = tuple[str, Shard | None, Counter[str], Counter[str], list[Origin]]
Transform = Callable[[pa.Table], pa.Table]


class ParsedRows(Protocol):
    """All of the input as tables, in this process or on a cluster."""

    def map(self, function: Callable[[pa.Table], Any]) -> Iterable[Any]: ...

    def change(self, transform: Transform) -> None: ...

    def write(self, place: Transform) -> Iterable[Written]: ...


def summarise(table: pa.Table) -> Summary:
    is_kept = table["reason"].is_null()
    dates = table["date"] if "date" in table.column_names else pa.nulls(len(table))
    alike = {name: table[name] for name in ("given", "file", "label", "rating")}
    alike["is_labelled"] = pc.or_(table["label"].is_valid(), table["text_labels"].is_valid())
    alike["is_dated"] = dates.is_valid()
    kept = pa.table(alike | {"bytes": pc.binary_length(table["text"])}).filter(is_kept)
    groups = kept.group_by(list(alike), use_threads=False)
    sizes = groups.aggregate([("bytes", "sum"), ("bytes", "count")])
    skipped = table.select(["file", "line", "reason"]).filter(pc.invert(is_kept))
    set_labels = pc.list_flatten(table["text_labels"].filter(is_kept))
    return sizes, skipped, Counter(set_labels.to_pylist())


def _held_out_groups(table: pa.Table) -> pa.Table:
    is_imposed = (pc.field("given") != BY_HASH) & pc.field("group").is_valid()
    rows = table.select(["owner", "given", "group"]).filter(is_imposed)
    return rows.group_by(["owner", "given"], use_threads=False).aggregate([])


def _skipping_divided_groups(held_out: pa.Table, table: pa.Table) -> pa.Table:
    """A date or a published file can hold out only some of a group's rows. The others must go."""
    owners, given, reasons = table["owner"].to_numpy(), table["given"].to_numpy(), table["reason"]
    for split in (VALIDATION, TEST):
        claimed = held_out.filter(pc.field("given") == split)["owner"].to_numpy()
        reasons = pc.if_else(np.isin(owners, claimed) & (given < split), DIVIDED, reasons)
    return table.set_column(table.column_names.index("reason"), "reason", reasons)


def kept_rows(table: pa.Table, job: Preparation) -> pa.Table:
    """Where a row came from matters only if it may yet be dropped."""
    unused = ["sketch", "reason", *([] if job.drops_rows else ["file", "line"])]
    return table.drop_columns(unused).filter(table["reason"].is_null())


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
        counts["moved"] = pc.sum(rows["moved"], min_count=0).as_py()
        is_unlabelled = pc.field("label").is_null() & pc.field("text_labels").is_null()
        counts["unlabelled"] = len(rows.select(["label", "text_labels"]).filter(is_unlabelled))
        counts["several"] = len(rows) - rows["text_labels"].null_count
        number, split = divmod(key, len(SPLITS))
        name, rows = SPLITS[split], stored_columns(rows)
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
    divided: int = 0  # rows that were skipped because their group is held out

    def add(self, groups: pa.Table, skipped: pa.Table, set_labels: Counter[str]) -> None:
        self.tally.labels += set_labels
        for group in groups.to_pylist():
            self.tally.keep(
                *(group[name] for name in ("file", "label", "rating", "bytes_count")),
                is_labelled=group["is_labelled"],
                is_dated=group["is_dated"],
            )
            self.rows[group["given"]] += group["bytes_count"]
            self.sizes[group["given"]] += group["bytes_sum"]
        for row in skipped.to_pylist():
            if row["reason"] == DIVIDED:
                self.divided += 1
            else:
                self.tally.skip(**row)
            self.note(row)

    def note(self, skipped: Origin) -> None:
        self.log.write(json.dumps(skipped).encode() + b"\n")


class ParsedHere:
    def __init__(self, readings: Sequence[tuple[int, Reading]], job: Preparation) -> None:
        chunks = ((given, r, chunk) for given, r in readings for chunk in r.chunks())
        self.table, self.job = job.parser(readings)(chunks), job

    def map(self, function: Callable[[pa.Table], Any]) -> Iterable[Any]:
        return [function(self.table)]

    def change(self, transform: Transform) -> None:
        self.table = transform(self.table)

    def write(self, place: Transform) -> Iterable[Written]:
        return write_shards(place(kept_rows(self.table, self.job)), self.job)


def _respelled_and_placed(table: pa.Table, spellings: dict[str, str], place: Transform) -> pa.Table:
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
    with progress_bar("Finding near copies", 1) as update:
        moves = family_moves(parsed.map, rule, survey.rows[BY_HASH])
        update(1, "")
    sizes = rule.shard_counts(survey.sizes)
    place = partial(place_rows, rule=rule, shard_counts=sizes, move=moves.apply)
    spellings = {} if job.exact_labels else commonest_spellings(survey.tally.labels)
    place = partial(_respelled_and_placed, spellings=spellings, place=place)
    shards: dict[str, list[Shard]] = {name: [] for name in SPLITS}
    labels = {name: Counter[str]() for name in SPLITS}
    unlabelled = Counter[str]()
    counts, done, reason = Counter[str](), 0, REPEATED if job.drop_repeats else MERGED
    with progress_bar("Writing shards", survey.rows.total()) as update:
        for name, shard, shard_labels, shard_counts, copies in parsed.write(place):
            for copy in copies:
                survey.note(copy | {"reason": reason})
            shards[name] += [shard] if shard else []
            labels[name] += shard_labels
            unlabelled[name] += shard_counts["unlabelled"]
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
        skipped=dict(survey.tally.skipped + Counter({reason: dropped, DIVIDED: survey.divided})),
        repeats=counts["repeat"],
        overlap=counts["overlap"],
        near_copies=counts["moved"],
        labels=dict(sorted(sum(labels.values(), Counter[str]()).items())),
        options={key: value for key, value in asdict(job).items() if key != "out"}
        | {"test_fraction": rule.test, "test_after": job.test_after and job.test_after.isoformat()},
        splits={
            name: Split(
                rows=sum(shard.rows for shard in shards[name]),
                labels=dict(sorted(labels[name].items())),
                shards=sorted(shards[name], key=lambda shard: shard.file),
                unlabelled=unlabelled[name],
            )
            for name in SPLITS
        },
    )


def _check_imposed_split(survey: _Survey, job: Preparation) -> None:
    if survey.divided and not survey.rows[BY_HASH]:
        raise UserError(
            "Every group has rows in a held-out part, so none is left to train on. Drop "
            "--group-column, or drop --test-after, --test and --validation."
        )
    if job.test_after and not (survey.rows[TEST] and survey.rows[BY_HASH]):
        side, other = ("up to", "a later") if survey.rows[TEST] else ("after", "an earlier")
        raise UserError(
            f"No row is dated {side} {job.test_after:%Y-%m-%d}. Give --test-after {other} date."
        )
    if survey.divided:
        logger.warning(
            "Leaving out %s rows, since other rows of their groups are held out by their date or "
            "their file. Without --group-column they would be kept.",
            f"{survey.divided:,}",
        )


def write_corpus(parsed: ParsedRows, readings: Sequence[Reading], job: Preparation) -> None:
    if any(reading.roles.group for reading in readings):
        held_out = pa.concat_tables(parsed.map(_held_out_groups))
        parsed.change(partial(_skipping_divided_groups, held_out))
    with temporary_file() as skipped:
        survey = _Survey(skipped)
        for summary in parsed.map(summarise):
            survey.add(*summary)
        survey.tally.check(readings, job.max_malformed)
        _check_imposed_split(survey, job)
        manifest = _shuffle_and_write(parsed, survey, job)
        skipped.seek(0)
        files = [reading.describe() for reading in readings]
        publish(job.out, replace(manifest, files=files), skipped)


def corpus_here(readings: Sequence[tuple[int, Reading]], job: Preparation) -> Corpus:
    """Without Ray. `readings` pairs each file with its published split."""
    write_corpus(ParsedHere(readings, job), [reading for _, reading in readings], job)
    return Corpus.open(job.out)
