"""CoNLL-U files, as documents of tagged words."""

from collections.abc import Iterator
from typing import TextIO, cast

import conllu
from conllu.exceptions import ParseException

from textnets.errors import UserError
from textnets.io.readers.decoding import (
    UNDECODED,
    announce,
    detect_encoding,
    numbered_lines,
    open_text,
)
from textnets.io.readers.sources import Source

Pieces = list[tuple[str, str | None]]  # a text as written, each piece with its tag if it has one


def _pieces(sentence: conllu.TokenList) -> Iterator[tuple[str, str | None]]:
    """A sentence as written: its words with their tags, and the spaces between them."""
    words = {token["id"]: token for token in sentence}
    covered = range(0)
    for token in sentence:
        place = token["id"]
        first, kind, last = place if isinstance(place, tuple) else (place, "-", place)
        if kind == "." or place in covered:  # an empty node, or part of a multi-word token
            continue
        covered = range(first, last + 1)
        parts = [words[number] for number in covered]
        if "".join(part["form"] for part in parts) == token["form"]:
            yield from ((part["form"], part["upos"]) for part in parts)
        else:  # a contraction such as French "du", whose letters belong to no one word
            yield token["form"], None
        if (token["misc"] or {}).get("SpaceAfter") != "No":
            yield " ", None


def _sentences(source: Source, encoding: str) -> Iterator[tuple[bool, Pieces]]:
    """Each with whether it opens a document."""
    reached = 0

    def lines() -> Iterator[str]:
        nonlocal reached
        with open_text(source, encoding) as file:
            for reached, line in numbered_lines(source, file):
                if UNDECODED in line:
                    raise UserError(
                        f"{source}, line {reached}: invalid {encoding}. "
                        "Mend the line, or save the treebank as UTF-8."
                    )
                yield line

    try:
        for sentence in map(
            conllu.parse_token_and_metadata, conllu.parse_sentences(cast(TextIO, lines()))
        ):
            opens_document = any(key.startswith("newdoc") for key in sentence.metadata)
            yield opens_document, list(_pieces(sentence))
    except (ParseException, KeyError, TypeError):
        raise UserError(
            f"{source}: the sentence that ends at line {reached} is not CoNLL-U, which has ten "
            "tab-separated fields for each word. Mend or remove it."
        ) from None


def read_conllu(source: Source, encoding: str | None = None) -> Iterator[Pieces]:
    """A document for each `# newdoc`, or for each sentence where the file marks none."""
    encoding = encoding or detect_encoding(source)
    announce(source, encoding)
    document: Pieces = []
    marked = False
    for opens_document, pieces in _sentences(source, encoding):
        marked |= opens_document
        if document and (opens_document or not marked):
            yield document
            document = []
        document += pieces
    if document:
        yield document
