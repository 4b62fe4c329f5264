"""A copy of a corpus in which another classifier, the teacher, has labelled the unlabelled rows."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from textnets.bundle import Model, classifier_of, learned_texts, reopen_source, save_source
from textnets.corpus.copies import find_learned, signatures_of
from textnets.corpus.manifest import (
    FEW_FOR_EACH_CLASS,
    FEW_VALIDATION_ROWS,
    MANIFEST,
    Corpus,
    Split,
)
from textnets.corpus.shards import GROUP, SCHEMA, SPLITS, Shard, write_shard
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
class _Part:
    """Some rows of a shard, which become a shard of the taught corpus."""

    shard: Shard
    split: str  # that they go to
    takes_labelled: bool
    takes_unlabelled: bool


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


def _start(
    corpus: Corpus, folder: Location, device: str
) -> Callable[[tuple[int, _Part]], _Written | None]:
    teacher = reopen_source(folder, device)
    spellings = known_spellings(teacher.labels, corpus.manifest.labels)

    def labelled(row: Row, labels: list[str]) -> Row:
        if corpus.multi_label:
            return row._replace(text_labels=sorted(labels)).respelled(spellings)
        return row._replace(label=labels[0]).respelled(spellings)

    def write(item: tuple[int, _Part]) -> _Written | None:
        number, part = item
        rows = [
            row
            for row in corpus.shard_records(part.shard)
            if (part.takes_unlabelled if row.labels is None else part.takes_labelled)
        ]
        if not rows:
            return None
        if texts := [row.text for row in rows if row.labels is None]:
            ask = _answers if part.split == "train" else partial(_drawn_answers, seed=number)
            said = iter(ask(teacher, texts))
            rows = [labelled(row, next(said)) if row.labels is None else row for row in rows]
        table = pa.Table.from_pylist([row._asdict() for row in rows], SCHEMA.append(GROUP))
        counts = Counter(label for row in rows for label in row.labels or ())
        return _Written(part.split, write_shard(folder, part.split, number, table), counts)

    return write


def _teacher_must_validate(corpus: Corpus, teacher: Model) -> bool:
    """Returns whether too few labelled validation rows are new to the teacher."""
    rows = [row for row in corpus.records("validation") if row.labels is not None]
    unseen = len(rows) - int(find_learned(signatures_of(rows), learned_texts(teacher)).sum())
    enough = max(FEW_VALIDATION_ROWS, FEW_FOR_EACH_CLASS * len(teacher.labels))
    return unseen < min(enough, corpus.rows("validation") - len(rows))


def _parts(corpus: Corpus, teacher_validates: bool) -> list[_Part]:
    parts = [_Part(shard, "train", True, True) for shard in corpus.shards("train")]
    for shard in corpus.shards("validation"):
        parts.append(_Part(shard, "train" if teacher_validates else "validation", True, False))
        if teacher_validates:
            parts.append(_Part(shard, "validation", False, True))
    return parts


def _split(written: Sequence[_Written]) -> Split:
    shards = sorted((own.shard for own in written), key=lambda shard: shard.file)
    labels = sum((own.labels for own in written), Counter[str]())
    return Split(sum(shard.rows for shard in shards), dict(sorted(labels.items())), shards)


def taught_corpus(storage: Location, corpus: Corpus, teacher: Model, mapper: Mapper) -> Corpus:
    """Every row of the result has labels. It has no test part, and is cached in `storage`."""
    key = cache_key([corpus.fingerprint, teacher.fingerprint, teacher.provenance.learned_texts])
    if cached := finished_folder(storage / TAUGHT / key, MANIFEST):
        return Corpus.open(str(cached))
    if teacher_validates := _teacher_must_validate(corpus, teacher):
        logger.warning(
            "Too few labelled validation rows are new to %s, so its probabilities for the "
            "unlabelled ones stand in. The validation figures are then only its estimates: "
            "measure the model with `textnets evaluate`.",
            teacher.name,
        )
    folder, items = new_cache_folder(storage / TAUGHT / key), _parts(corpus, teacher_validates)
    save_source(teacher, folder)
    written = []
    with progress_bar("Asking the teacher", len(items)) as update:
        answered = mapper(partial(_start, corpus, folder), list(enumerate(items)), len(items))
        for done, own in enumerate(answered, 1):
            written += [own] if own else []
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
