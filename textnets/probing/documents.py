"""The bounded sample of documents that a probe studies, each in one split."""

import heapq
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textnets.corpus.framing import clean, frame_cleaned
from textnets.corpus.inputs import find_sources, plan_reading
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.splitting import TEST, TRAIN, VALIDATION, SplitRule, text_hash
from textnets.io.readers.examples import Tally
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.treebanks import Pieces, read_conllu
from textnets.io.storage import PathLike

MOST_CHARS = 8192
TEST_SHARE, VALIDATION_SHARE = 0.3, 0.1
Span = tuple[int, int, str]  # characters from, to, and their tag


@dataclass(frozen=True)
class Document:
    raw: str
    text: str  # cleaned: what a language model reads, and what spans and patterns refer to
    label: str | None = None
    rating: float | None = None
    tags: tuple[Span, ...] = ()
    split: int = TRAIN

    @classmethod
    def of(
        cls, raw: str, label: str | None, rating: float | None, split: int = TRAIN
    ) -> "Document":
        return cls(raw[:MOST_CHARS], clean(raw)[:MOST_CHARS], label, rating, split=split)

    @property
    def framed(self) -> bytes:
        return frame_cleaned(self.text)


def _split_by_hash(documents: Iterable[Document], limit: int, seed: int) -> list[Document]:
    sample = heapq.nsmallest(limit, documents, key=lambda d: text_hash(d.text, -1 - seed))
    hashes = np.array([text_hash(document.text, seed) for document in sample])
    splits = SplitRule(TEST_SHARE, VALIDATION_SHARE).splits(hashes)
    return [replace(d, split=int(split)) for d, split in zip(sample, splits, strict=True)]


def from_corpus(corpus: Corpus, limit: int, seed: int) -> list[Document]:
    def first(split: int, count: float) -> list[Document]:
        records = itertools.islice(corpus.records(SPLITS[split]), round(count))
        return [Document.of(r["text"], r["label"], r["rating"], split) for r in records]

    if not all(map(corpus.rows, SPLITS)):
        return _split_by_hash(first(TRAIN, limit) or first(TEST, limit), limit, seed)
    held_out = first(VALIDATION, limit * VALIDATION_SHARE) + first(TEST, limit * TEST_SHARE)
    return first(TRAIN, limit - len(held_out)) + held_out


def tagged_document(pieces: Pieces) -> Document:
    text, spans = "", []
    for piece, tag in pieces:
        # Each word is cleaned alone, so that its span is known exactly.
        start, text = len(text), text + (clean(piece) or " ")
        spans += [(start, len(text), tag)] if tag else []
    text = text.rstrip()[:MOST_CHARS]
    return Document(text, text, tags=tuple(spans))


def from_files(
    inputs: Sequence[PathLike], options: ReadOptions, limit: int, seed: int, text_only: bool = False
) -> list[Document]:
    if treebanks := [source for source in find_sources(inputs) if source.suffix == ".conllu"]:
        tagged = map(
            tagged_document,
            itertools.chain(*(read_conllu(file, options.encoding) for file in treebanks)),
        )
        return _split_by_hash(tagged, limit, seed)
    tally = Tally()
    examples = (
        e for reading in plan_reading(inputs, options, text_only) for e in reading.examples(tally)
    )
    documents = _split_by_hash(itertools.starmap(Document.of, examples), limit, seed)
    tally.check(options.max_malformed)
    return documents
