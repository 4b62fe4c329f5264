"""Word vectors as text: word2vec's format with its header, or GloVe's without."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterator

import numpy as np

from textnets.errors import UserError
from textnets.io.readers.sources import Source

logger = logging.getLogger(__name__)

Line = tuple[int, list[bytes]]  # as bytes, since a word may hold a space that is not ASCII


def is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def header_of(fields: list[bytes]) -> tuple[int, int] | None:
    """How many words there are, and how many numbers each has."""
    is_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
    return (int(fields[0]), int(fields[1])) if is_header else None


def _entry(fields: list[bytes], size: int) -> tuple[bytes, np.ndarray]:
    word, numbers = fields[:-size], fields[-size:]
    try:
        vector = np.array(numbers, np.float32)
        if word and not (len(word) > 1 and is_number(word[-1])):
            if not np.isfinite(vector).all():
                raise ArithmeticError("has a value that is not a finite number")
            return b" ".join(word), vector
    except ValueError:
        pass
    raise ArithmeticError(f"has {sum(map(is_number, fields[1:]))} numbers, and should have {size}")


def _entries(source: Source, lines: Iterator[Line], size: int) -> Iterator[tuple[str, np.ndarray]]:
    for number, fields in lines:
        try:
            word, vector = _entry(fields, size)
        except ArithmeticError as fault:
            raise UserError(
                f"{source}, line {number}: {fields[0].decode(errors='replace')[:40]!r} {fault}. "
                "Mend that line, or give features.vectors another word2vec file or GloVe file."
            ) from None
        yield word.decode(errors="replace"), vector


def read_vector_lines(source: Source, limit: int) -> tuple[list[str], np.ndarray]:
    with source.open() as file:
        split = (line.removeprefix(b"\xef\xbb\xbf").split() for line in file)
        lines = ((number, fields) for number, fields in enumerate(split, 1) if fields)
        first = list(itertools.islice(lines, 100))
        if header := header_of(first[0][1]) if first else None:
            del first[0]
        widths = Counter(len(fields) - 1 for _, fields in first)
        if not (size := header[1] if header else max(widths, key=widths.__getitem__, default=0)):
            raise ValueError("it holds none")
        entries = _entries(source, itertools.chain(first, lines), size)
        found = list(itertools.islice(entries, limit))
    if header and len(found) < min(header[0], limit):
        raise UserError(
            f"{source} has {len(found):,} words, and its first line promises {header[0]:,}. "
            "Download or copy it again, or mend that line."
        )
    by_word: dict[str, np.ndarray] = {}
    for word, vector in found:
        by_word.setdefault(word, vector)
    if repeats := len(found) - len(by_word):
        logger.warning("%s repeats %d word(s). The first vector of each is used.", source, repeats)
    return list(by_word), np.array(list(by_word.values()), np.float32)
