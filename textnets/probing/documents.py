"""The bounded sample of distinct texts that a probe studies, each in one split."""

import itertools
import logging
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from textnets.corpus.copies import Signature, as_learned, families_of, find_learned
from textnets.corpus.framing import clean, frame_cleaned
from textnets.corpus.inputs import corpus_among, find_sources
from textnets.corpus.learned import (
    SKETCH_BYTES,
    LearnedTexts,
    check_left_out,
    warn_of_unknown_texts,
)
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.sketches import sketches_of
from textnets.corpus.splitting import TEST, TRAIN, VALIDATION, SplitRule, seeded_hash
from textnets.corpus.text_keys import text_key
from textnets.errors import UserError
from textnets.io.labels import commonest_spellings
from textnets.io.readers.examples import Reading
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.planning import readings_of
from textnets.io.readers.sources import Source
from textnets.io.readers.tally import Tally
from textnets.io.readers.treebanks import Pieces, read_conllu
from textnets.io.rows import Row
from textnets.io.storage import PathLike

logger = logging.getLogger(__name__)

MOST_CHARS = 8192
TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1
ROWS_SEEN = 10  # of a corpus, for each one sampled: enough to find repeats and rare classes
Span = tuple[int, int, str]  # characters from, to, and their tag


@dataclass(frozen=True)
class Document:
    raw: str
    text: str  # cleaned: what a language model reads, and what spans and patterns refer to
    key: int  # of the whole text, before it was cut
    labels: tuple[str, ...] = ()  # of all its copies
    ratings: tuple[float, ...] = ()
    tags: tuple[Span, ...] = ()
    split: int = TRAIN
    stands_for: float = 1  # texts of the data; fewer in a class that was sampled more densely
    multi_label: bool = False  # so it lacks every label that it does not have
    group: str | None = None
    # The sketch and the family are known once the document has been sampled.
    sketch: bytes = bytes(SKETCH_BYTES)
    family: int | None = None

    @classmethod
    def of(cls, row: Row, split: int = TRAIN) -> "Document":
        return cls(
            row.text[:MOST_CHARS],
            clean(row.text)[:MOST_CHARS],
            text_key(row.text),
            tuple(row.text_labels or row.labels or ()),
            () if row.rating is None else (row.rating,),
            split=split,
            multi_label=row.label is None and row.text_labels is not None,
            group=row.group,
        )

    @property
    def signature(self) -> Signature:
        return Signature.of(self.key, self.group, self.sketch)

    @property
    def family_key(self) -> int:
        return self.key if self.family is None else self.family

    @property
    def framed(self) -> bytes:
        return frame_cleaned(self.text)

    def hash(self, seed: int) -> int:
        """The same for texts whose part that is read differs only in case, spacing or marks."""
        return seeded_hash(self.key if len(self.raw) < MOST_CHARS else text_key(self.raw), seed)

    def merged(self, copy: "Document") -> "Document":
        labels, ratings = {*self.labels, *copy.labels}, {*self.ratings, *copy.ratings}
        return replace(self, labels=tuple(sorted(labels)), ratings=tuple(sorted(ratings)))


def with_families(documents: Sequence[Document]) -> list[Document]:
    """Finds the families, and moves each to the earliest split that holds one of its members."""
    families = families_of([document.signature for document in documents]).tolist()
    splits: dict[int, int] = {}
    for document, family in zip(documents, families, strict=True):
        splits[family] = min(document.split, splits.get(family, TEST))
    return [
        replace(document, family=family, split=splits[family])
        for document, family in zip(documents, families, strict=True)
    ]


@dataclass(frozen=True)
class Sampler:
    """Half of a sample is shared equally among the classes, and the rest drawn in proportion."""

    reads: Collection[str]  # what the concepts are told by: "ratings", "labels", "tags" or "text"
    seed: int

    def _class_of(self, document: Document) -> Hashable:
        ratings = document.ratings[:1] if "ratings" in self.reads else ()
        by_label = "labels" in self.reads or ("ratings" in self.reads and not ratings)
        return ratings, document.labels[:1] if by_label else (), bool(document.tags)

    def sample(
        self, read: Callable[[], Iterable[Document]], limit: int, taken: Sequence[Document] = ()
    ) -> list[Document]:
        """Reads twice, and so holds only two numbers for each text that it does not keep."""
        numbers: dict[Hashable, int] = {}
        pairs = (
            (d.hash(-1 - self.seed), numbers.setdefault(self._class_of(d), len(numbers)))
            for d in read()
        )
        keys, classes = np.fromiter(pairs, np.dtype((np.int64, 2))).T
        distinct, first = np.unique(keys, return_index=True)  # in the order of their hashes
        free = ~np.isin(distinct, [d.hash(-1 - self.seed) for d in taken])
        distinct, classes = distinct[free], classes[first[free]]

        by_class = np.argsort(classes, kind="stable")
        place_in_class = by_class.argsort() - np.searchsorted(classes[by_class], classes)
        is_assured = place_in_class < limit // (2 * max(len(numbers), 1))
        chosen = np.sort(np.argsort(~is_assured, kind="stable")[:limit])
        counts = np.bincount(classes), np.bincount(classes[chosen])

        kept: dict[int, Document] = {}
        wanted = np.isin(keys, distinct[chosen])
        for key, document in itertools.compress(zip(keys.tolist(), read(), strict=True), wanted):
            kept[key] = kept.get(key, document).merged(document)
        sample = [kept[key] for key in distinct[chosen].tolist()]
        weights = (counts[0][classes[chosen]] / counts[1][classes[chosen]]).tolist()
        sketches = sketches_of([document.raw for document in sample])
        return [
            replace(document, stands_for=weight, sketch=sketch.tobytes())
            for document, weight, sketch in zip(sample, weights, sketches, strict=True)
        ]

    def split(
        self, documents: Sequence[Document], test: float, validation: float, draw: int = 1
    ) -> list[Document]:
        """Documents that one draw has chosen need another to be divided further."""
        if any(document.family is None for document in documents):
            documents = with_families(documents)
        # With the seed alone, this would repeat the split of a corpus that has the same seed.
        hashes = np.array([seeded_hash(d.family_key, self.seed + draw * 2**32) for d in documents])
        splits = SplitRule(test, validation).splits(hashes)
        return [replace(d, split=int(split)) for d, split in zip(documents, splits, strict=True)]


def _from_split(
    corpus: Corpus,
    sampler: Sampler,
    split: int,
    role: int,
    count: float,
    taken: Sequence[Document] = (),
) -> list[Document]:
    def read() -> Iterator[Document]:
        for row in itertools.islice(corpus.records(SPLITS[split]), round(count) * ROWS_SEEN):
            yield Document.of(row, role)

    return sampler.sample(read, round(count), taken)


def from_validation(corpus: Corpus, limit: int, sampler: Sampler) -> list[Document]:
    corpus.require("validation")
    return with_families(_from_split(corpus, sampler, VALIDATION, VALIDATION, limit))


def from_corpus(corpus: Corpus, limit: int, sampler: Sampler) -> list[Document]:
    """Only rows that no model of this corpus trained on are scored."""
    sample = partial(_from_split, corpus, sampler)
    held_out = [split for split in (TEST, VALIDATION) if corpus.rows(SPLITS[split])]
    if not corpus.rows("train"):
        documents = sample(held_out[0], TRAIN, limit)
        return sampler.split(documents, TEST_SHARE, VALIDATION_SHARE)
    if not held_out:
        raise UserError(
            f"The corpus {corpus.location} has only training rows, and a probe must not be scored "
            "on those. Prepare it with more texts and a --test-fraction above 0."
        )
    if held_out[0] != TEST:
        logger.warning(
            "The corpus has no test rows, so the probe is scored on its validation rows."
        )
    test = sample(held_out[0], TEST, limit * TEST_SHARE)
    if len(held_out) == 1:
        rest = sample(TRAIN, TRAIN, limit - len(test), test)
        documents = sampler.split(rest, 0, VALIDATION_SHARE / (1 - TEST_SHARE)) + test
    else:
        others = sample(VALIDATION, VALIDATION, limit * VALIDATION_SHARE, test) + test
        documents = sample(TRAIN, TRAIN, limit - len(others), others) + others
    # A corpus with a published split, or from an older release, may divide a family.
    joined = with_families(documents)
    if moved := sum(a.split != b.split for a, b in zip(documents, joined, strict=True)):
        logger.info("Moved %s held-out texts to the part of their near copies.", f"{moved:,}")
    return joined


def tagged_document(pieces: Pieces) -> Document:
    text, spans = "", []
    for piece, tag in pieces:
        # Each word is cleaned alone, so that its span is known exactly.
        start, text = len(text), text + (clean(piece) or " ")
        spans += [(start, len(text), tag)] if tag else []
    text = text.rstrip()[:MOST_CHARS]
    return Document(text, text, text_key(text), tags=tuple(spans))


def _readings(sources: list[Source], options: ReadOptions, reads: Collection[str]) -> list[Reading]:
    options = replace(options, uses_ratings="ratings" in reads)
    if reads:
        return readings_of(sources, options, text_only=not {"ratings", "labels"} & {*reads})
    try:  # an atlas shows labels where there are any, and does not need them
        return readings_of(sources, options)
    except UserError as reason:
        readings = readings_of(sources, options, text_only=True)
        logger.info("Going on without labels. %s", reason)
        return readings


def from_files(
    inputs: Sequence[PathLike], options: ReadOptions, limit: int, sampler: Sampler
) -> list[Document]:
    sources = find_sources(inputs)
    treebanks = [source for source in sources if source.suffix == ".conllu"]
    others = [source for source in sources if source.suffix != ".conllu"]
    if treebanks and others and set(sampler.reads) == {"tags"}:
        logger.warning("Leaving out %s: only .conllu files have tags.", ", ".join(map(str, others)))
        others = []
    readings, tallies = _readings(others, options, sampler.reads), []

    def read() -> Iterator[Document]:
        for treebank in treebanks:
            yield from map(tagged_document, read_conllu(treebank, options.encoding))
        tallies.append(Tally())
        for reading in readings:
            yield from map(Document.of, tallies[-1].examples(reading))

    documents = sampler.sample(read, limit)
    tallies[0].check(readings, options.max_malformed, need_rows=not treebanks)
    if not options.exact_labels and (usual := commonest_spellings(tallies[0].labels)):
        documents = [
            replace(d, labels=tuple(sorted({usual.get(label, label) for label in d.labels})))
            for d in documents
        ]
    return sampler.split(documents, TEST_SHARE, VALIDATION_SHARE)


def sample_documents(
    data: Sequence[PathLike], options: ReadOptions, limit: int, sampler: Sampler
) -> list[Document]:
    if corpus := corpus_among(data):
        documents = from_corpus(corpus, limit, sampler)
    else:
        documents = from_files(data, options, limit, sampler)
    if len(documents) < 2:
        raise UserError("The data has fewer than two distinct texts. Give --data more.")
    return documents


def are_learned(documents: Sequence[Document], learned: LearnedTexts) -> np.ndarray:
    return find_learned([document.signature for document in documents], learned)


def scoring_only_unseen(
    documents: Sequence[Document], learned: LearnedTexts, sampler: Sampler
) -> tuple[list[Document], int]:
    """Keeps what the model or the probe learns from out of the scores, and counts those texts."""
    warn_of_unknown_texts(learned)
    held_out = [document for document in documents if document.split != TRAIN]
    trained_on = as_learned([d.signature for d in documents if d.split == TRAIN])
    is_seen = are_learned(held_out, learned) | are_learned(held_out, trained_on)
    if not (left_out := int(is_seen.sum())):
        return list(documents), 0
    check_left_out(left_out, len(held_out), "texts to score", "Give --data other texts")
    # The rest is shared out again, because a whole part may have been learned from.
    to_validate = VALIDATION_SHARE / (VALIDATION_SHARE + TEST_SHARE)
    unseen = list(itertools.compress(held_out, ~is_seen))
    shared = {d.key: d for d in sampler.split(unseen, 1 - to_validate, to_validate, draw=2)}
    # The others join the training part, unless that would divide a family.
    scored = {d.family_key for d in unseen}
    usable = (d for d in documents if d.key in shared or d.family_key not in scored)
    return [shared.get(d.key, replace(d, split=TRAIN)) for d in usable], left_out
