"""CoNLL-U files, as documents of tagged words."""

import itertools
from collections.abc import Iterator

from textnets.errors import UserError
from textnets.io.readers.decoding import numbered_lines, open_text
from textnets.io.readers.sources import Source

Pieces = list[tuple[str, str | None]]  # a text as written, each piece with its tag if it has one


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


def read_conllu(source: Source) -> Iterator[Pieces]:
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
                yield pieces
                pieces = []
