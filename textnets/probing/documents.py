"""The bounded sample of documents that a probe studies, each in one split."""

import heapq
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from textnets.data.corpus import SPLITS, Corpus
from textnets.data.reading.decoding import numbered_lines, open_text
from textnets.data.reading.examples import Tally, plan_reading
from textnets.data.reading.options import ReadOptions
from textnets.data.reading.sources import Source, find_sources
from textnets.data.splitting import TEST, TRAIN, VALIDATION, SplitRule, text_hash
from textnets.errors import UserError
from textnets.features.text import clean, frame_cleaned
from textnets.storage import PathLike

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


def _pieces(rows: list[list[str]]) -> Iterator[tuple[str, str | None]]:
    """A sentence as written: its words with their tags, and the spaces between them."""
    words = {row[0]: row for row in rows}
    covered: list[str] = []
    for row in rows:
        if "." in row[0] or row[0] in covered:  # an empty node, or part of a multi-word token
            continue
        first, _, last = row[0].partition("-")
        covered = [str(number) for number in range(int(first), int(last or first) + 1)]
        parts = [words[number] for number in covered]
        if "".join(part[1] for part in parts) == row[1]:
            yield from ((part[1], part[3]) for part in parts)
        else:  # a contraction such as French "du", whose letters belong to no one word
            yield row[1], None
        if "SpaceAfter=No" not in row[9]:
            yield " ", None


def _tagged_document(pieces: list[tuple[str, str | None]]) -> Document:
    text, spans = "", []
    for piece, tag in pieces:
        # Each word is cleaned alone, so that its span is known exactly.
        start, text = len(text), text + (clean(piece) or " ")
        spans += [(start, len(text), tag)] if tag else []
    text = text.rstrip()[:MOST_CHARS]
    return Document(text, text, tags=tuple(spans))


def read_conllu(source: Source) -> Iterator[Document]:
    """A document for each `# newdoc`, or for each sentence where the file marks none."""
    pieces: list[tuple[str, str | None]] = []
    rows: list[list[str]] = []
    marked = False
    with open_text(source, "utf-8") as file:
        for number, line in itertools.chain(
            numbered_lines(source, file), [(0, ""), (0, "# newdoc")]
        ):
            try:
                if not line.strip():
                    pieces, rows = [*pieces, *_pieces(rows)], []
                elif not line.startswith("#"):
                    rows.append(line.rstrip("\n").split("\t"))
            except (ValueError, KeyError, IndexError):
                raise UserError(
                    f"{source}: the sentence that ends at line {number or 'the last'} is not "
                    "CoNLL-U, which has ten tab-separated fields for each word. Mend or remove it."
                ) from None
            marked |= line.startswith("# newdoc")
            if pieces and (line.startswith("# newdoc") or not marked):
                yield _tagged_document(pieces)
                pieces = []


def from_files(
    inputs: Sequence[PathLike], options: ReadOptions, limit: int, seed: int, text_only: bool = False
) -> list[Document]:
    if treebanks := [source for source in find_sources(inputs) if source.suffix == ".conllu"]:
        return _split_by_hash(itertools.chain(*map(read_conllu, treebanks)), limit, seed)
    tally = Tally()
    examples = (
        e for reading in plan_reading(inputs, options, text_only) for e in reading.examples(tally)
    )
    documents = _split_by_hash(itertools.starmap(Document.of, examples), limit, seed)
    tally.check(options.max_malformed)
    return documents
