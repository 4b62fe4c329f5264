"""A copy of a corpus in which another classifier, the teacher, has labelled the unlabelled rows."""

import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from textnets.bundle import Model, classifier_of, learned_texts, reopen_source, save_source
from textnets.corpus.copies import find_learned, signatures_of
from textnets.corpus.learned import FEWEST_UNSEEN_ROWS
from textnets.corpus.manifest import (
    FEW_FOR_EACH_CLASS,
    FEW_VALIDATION_ROWS,
    MANIFEST,
    Corpus,
    Split,
)
from textnets.corpus.shards import GROUP, SCHEMA, SPLITS, Shard, write_shard
from textnets.corpus.splitting import SplitRule
from textnets.errors import UserError
from textnets.features.fitting.shards import Mapper
from textnets.formats import CORPUS_FORMAT
from textnets.io.labels import known_spellings
from textnets.io.progress import progress_bar
from textnets.io.rows import Row
from textnets.io.storage import Location, cache_key, finished_folder, new_cache_folder

logger = logging.getLogger(__name__)

TAUGHT = "taught"  # the folder of these corpora in the storage


@dataclass(frozen=True)
class _Written:
    split: str
    shard: Shard
    labels: Counter[str]


def check_teacher(teacher: Model, corpus: Corpus) -> None:
    classifier_of(teacher)
    if teacher.multi_label != corpus.multi_label:
        gives = "a set of labels" if teacher.multi_label else "one label"
        raise UserError(
            f"{teacher.name} gives each text {gives}, unlike the corpus {corpus.location}. "
            "Name another teacher, or prepare the corpus "
            f"{'with' if teacher.multi_label else 'without'} --multi-label."
        )
    if corpus.labelled_rows("train") == corpus.rows("train"):
        raise UserError(
            f"Every training row of {corpus.location} has a label, so a teacher has nothing to "
            "add. Prepare the corpus with unlabelled texts too, or drop --teacher."
        )


def _answers(teacher: Model, texts: list[str]) -> list[list[str]]:
    said = (row["prediction"] for row in teacher.predict(texts))
    return [own if teacher.multi_label else [own] for own in said]


def _drawn_answers(teacher: Model, texts: list[str], seed: int) -> list[list[str]]:
    """Labels drawn from the teacher's probabilities, which are wrong as often as it expects to be.

    Its best answers would make a student that copies its mistakes look perfect, and overconfident.
    """
    random, shares = np.random.default_rng(seed), teacher.probabilities(texts)
    if teacher.multi_label:
        return [list(compress(teacher.labels, own)) for own in random.random(shares.shape) < shares]
    return [[teacher.labels[random.choice(len(own), p=own / own.sum())]] for own in shares]


def _new_split(row: Row, split: str, stand_in_share: float) -> str | None:
    """With a share, that many of the unlabelled rows validate, and all other rows train."""
    if stand_in_share:
        place = zlib.crc32((row.group or row.text).encode()) / 2**32
        return "validation" if row.labels is None and place < stand_in_share else "train"
    return None if split == "validation" and row.labels is None else split


def _start(
    corpus: Corpus, folder: Location, stand_in_share: float, device: str
) -> Callable[[tuple[int, str, Shard]], list[_Written]]:
    teacher = reopen_source(folder, device)
    spellings = known_spellings(teacher.labels, corpus.manifest.labels)

    def labelled(row: Row, labels: list[str]) -> Row:
        if corpus.multi_label:
            return row._replace(text_labels=sorted(labels)).respelled(spellings)
        return row._replace(label=labels[0]).respelled(spellings)

    def write(number: int, split: str, rows: list[Row]) -> _Written:
        if texts := [row.text for row in rows if row.labels is None]:
            ask = _answers if split == "train" else partial(_drawn_answers, seed=number)
            said = iter(ask(teacher, texts))
            rows = [labelled(row, next(said)) if row.labels is None else row for row in rows]
        table = pa.Table.from_pylist([row._asdict() for row in rows], SCHEMA.append(GROUP))
        counts = Counter(label for row in rows for label in row.labels or ())
        return _Written(split, write_shard(folder, split, number, table), counts)

    def teach(item: tuple[int, str, Shard]) -> list[_Written]:
        number, split, shard = item
        by_split = defaultdict(list)
        for row in corpus.shard_records(shard):
            by_split[_new_split(row, split, stand_in_share)].append(row)
        return [write(number, new, rows) for new, rows in by_split.items() if new]

    return teach


def _stand_in_share(corpus: Corpus, teacher: Model) -> float:
    """Returns 0 if the labelled validation rows that are new to the teacher can do the job."""
    rows = [row for row in corpus.records("validation") if row.labels is not None]
    unseen = len(rows) - int(find_learned(signatures_of(rows), learned_texts(teacher)).sum())
    enough = max(FEW_VALIDATION_ROWS, FEW_FOR_EACH_CLASS * len(teacher.labels))
    if corpus.manifest.options["published_validation"]:
        enough = FEWEST_UNSEEN_ROWS
    unlabelled = corpus.rows("train") - corpus.labelled_rows("train")
    share = SplitRule.of(unlabelled, test=0, has_validation=False).validation
    return share if unseen < min(enough, share * unlabelled) else 0


def _split(written: Sequence[_Written]) -> Split:
    shards = sorted((own.shard for own in written), key=lambda shard: shard.file)
    labels = sum((own.labels for own in written), Counter[str]())
    return Split(sum(shard.rows for shard in shards), dict(sorted(labels.items())), shards)


def taught_corpus(storage: Location, corpus: Corpus, teacher: Model, mapper: Mapper) -> Corpus:
    """Every row of the result has labels. It has no test part, and is cached in `storage`."""
    key = cache_key([corpus.fingerprint, teacher.fingerprint, teacher.provenance.learned_texts])
    if cached := finished_folder(storage / TAUGHT / key, MANIFEST):
        return Corpus.open(str(cached))
    if share := _stand_in_share(corpus, teacher):
        logger.warning(
            "Too few labelled validation rows are new to %s, so its probabilities for some "
            "unlabelled ones stand in. The validation figures are then only its estimates: "
            "measure the model with `textnets evaluate`.",
            teacher.name,
        )
    shards = [(split, own) for split in ("train", "validation") for own in corpus.shards(split)]
    items = [(number, *own) for number, own in enumerate(shards)]
    folder = new_cache_folder(storage / TAUGHT / key)
    save_source(teacher, folder)
    written = []
    with progress_bar("Asking the teacher", len(items)) as update:
        answered = mapper(partial(_start, corpus, folder, share), items, len(items))
        for done, own in enumerate(answered, 1):
            written += own
            update(done, f"{done} shards")
    splits = {name: _split([own for own in written if own.split == name]) for name in SPLITS}
    manifest = replace(
        corpus.manifest,
        fingerprint=key,
        rows=sum(split.rows for split in splits.values()),
        labels=_split(written).labels,
        splits=splits,
    )
    (folder / MANIFEST).write_json({"format_version": CORPUS_FORMAT} | asdict(manifest))
    return Corpus(folder, manifest)
