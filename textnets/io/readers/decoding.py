"""Bytes to lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import charset_normalizer

from textnets.errors import UserError
from textnets.io.readers.options import MAX_RECORD_CHARS, too_large
from textnets.io.readers.sources import Source

HEAD_BYTES = 2**18
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_UNDECODED_RUN = re.compile("[\udc80-\udcff]{4,}")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Reads a byte that is not UTF-8 as cp1252, wherever in a large file it turns up."""
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", "ignore") or byte.decode("latin-1"), error.start + 1


codecs.register_error("textnets.cp1252", _as_windows)


def detect_encoding(source: Source, head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for zeros, encoding in ((head[1::2], "utf-16-le"), (head[::2], "utf-16-be")):
        if head and 0.4 * len(head) < zeros.count(0) == head.count(0):
            return encoding
    if len(_CONTROL.findall(head)) > max(2, len(head) // 100):
        raise UserError(
            f"{source} is a binary file. Give CSV, TSV, JSON, Parquet, xlsx or plain text."
        )
    # Western text has an accent here and there. Whole words of high bytes are another script.
    runs = _UNDECODED_RUN.findall(head.decode("utf-8", "surrogateescape"))
    if sum(map(len, runs)) > len(head) / 20:
        guess = charset_normalizer.from_bytes(head).best()
        raise UserError(
            f"{source} is neither UTF-8 nor cp1252. Name its encoding"
            + (f"; --encoding {guess.encoding} looks likely." if guess else " with --encoding.")
        )
    return "utf-8"


def _decoder_for(encoding: str) -> tuple[str, str]:
    return ("utf-8-sig", "textnets.cp1252") if encoding == "utf-8" else (encoding, "strict")


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[IO[str]]:
    """Every kind of line ending reads as a line feed, and no other character ends a line."""
    with source.open() as file:
        try:
            yield io.TextIOWrapper(file, *_decoder_for(encoding))
        except UnicodeError as error:
            raise UserError(
                f"{source} is not valid {encoding} ({error}). Name its encoding with --encoding."
            ) from error


def numbered_lines(source: Source, file: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if len(line) > MAX_RECORD_CHARS:
            raise too_large(f"{source}, line {number}")
        yield number, line


def read_head(source: Source, encoding: str | None) -> tuple[str, str]:
    """The file's encoding, and whole lines from its start."""
    if encoding is None:
        with source.open() as raw:
            encoding = detect_encoding(source, raw.read(HEAD_BYTES))
    with open_text(source, encoding) as file:
        head, rest_of_line = file.read(HEAD_BYTES), file.readline(MAX_RECORD_CHARS)
        # A few more lines, in case the first records were long ones.
        while head.count("\n") < 5 and len(head) < MAX_RECORD_CHARS and rest_of_line:
            head, rest_of_line = head + rest_of_line, file.readline(MAX_RECORD_CHARS)
    return encoding, head + rest_of_line
