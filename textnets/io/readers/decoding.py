"""Bytes to lines of text."""

import codecs
import io
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, cast

import chardet

from textnets.errors import UserError
from textnets.io.readers.options import MAX_RECORD_CHARS, too_large
from textnets.io.readers.sources import Source

logger = logging.getLogger(__name__)

HEAD_CHARS = 2**18
SAMPLE_BYTES = 200_000  # as many as chardet reads
PASSAGE_BYTES = 2**14
MOST_SEARCHED_BYTES = 2**26  # so that a huge ASCII file is not read twice
UNDECODED = "\udfff"  # marks bytes that do not decode; no valid text holds a lone surrogate


def _mark_undecoded(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return UNDECODED, error.end


codecs.register_error("textnets.mark", _mark_undecoded)


def _sample(source: Source) -> bytes:
    """The first passages that are not ASCII, since chardet misjudges a file that has few."""
    sample = b""
    with source.open() as file:
        for _ in range(MOST_SEARCHED_BYTES // PASSAGE_BYTES):
            block = file.read(PASSAGE_BYTES) + file.readline(PASSAGE_BYTES)
            if block.count(0) > 2 + len(block) // 100:  # UTF-16 or binary, not a stray zero
                return block
            if not block.isascii():
                sample += block
            if not block or len(sample) >= SAMPLE_BYTES:
                break
    return sample


def _guess(source: Source, sample: bytes) -> str:
    # chardet names only an encoding in which every byte decodes, so a stray one rules out UTF-8.
    text = sample.decode(errors="textnets.mark")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if text.count(UNDECODED) <= beyond_ascii / 2 and text.count("\0") <= 2 + len(text) // 100:
        return "utf-8"
    encoding = chardet.detect(
        sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True
    )["encoding"]
    if encoding is None:
        raise UserError(
            f"{source} is a binary file. Give CSV, TSV, JSON, Parquet, xlsx or plain text. "
            "If it is text, name its encoding with --encoding."
        )
    return codecs.lookup(encoding).name.removesuffix("-sig")


def detect_encoding(source: Source) -> str:
    return _guess(source, _sample(source))


def detect_encodings(sources: Sequence[Source]) -> tuple[str, ...]:
    """Those not in Unicode are judged together: one short text is too little to go on."""
    found, pooled = {}, b""
    for source in dict.fromkeys(sources):
        sample = _sample(source)
        if (encoding := _guess(source, sample)).startswith("utf"):
            found[source] = encoding
        elif len(pooled) < SAMPLE_BYTES:
            pooled += sample + b"\n"
    shared = _guess(sources[0], pooled)
    return tuple(found.get(source, shared) for source in sources)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def announce(source: Source, encoding: str) -> None:
    """A detected encoding can be wrong, and only the user can tell."""
    if not is_utf8(encoding):
        logger.info("Reading %s as %s. If that is wrong, pass --encoding.", source, encoding)


def _ends_lines_with_returns(start: bytes) -> bool:
    """Line feeds inside quoted cells do not count, since Excel for Mac writes them there."""
    unquoted = b"".join(start.split(b'"')[::2])
    has_only_returns = b"\n" not in unquoted and unquoted.count(b"\r") > 2
    return has_only_returns or start.count(b"\r") > 2 * start.count(b"\n")


@contextmanager
def open_text(source: Source, encoding: str) -> Iterator[IO[str]]:
    """A carriage return ends a line only in a file that has few line feeds or none."""
    codec = "utf-8-sig" if is_utf8(encoding) else encoding
    with source.open() as file:
        start = (buffered := io.BufferedReader(cast(io.RawIOBase, file), HEAD_CHARS)).peek()
        newline = None if _ends_lines_with_returns(start) else "\n"
        try:
            yield io.TextIOWrapper(buffered, codec, "textnets.mark", newline)
        except UnicodeError as error:  # UTF-16 without its byte-order mark
            raise UserError(
                f"{source} is not valid {encoding} ({error}). Name its encoding with --encoding."
            ) from error


def numbered_lines(
    source: Source, file: IO[str], keep_endings: bool = False
) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if len(line) > MAX_RECORD_CHARS:
            raise too_large(f"{source}, line {number}")
        line = line.removeprefix("\ufeff")  # where files were joined
        yield number, line[:-2] + "\n" if line.endswith("\r\n") and not keep_endings else line


def read_head(source: Source, encoding: str) -> str:
    """Whole lines from the file's start."""
    with open_text(source, encoding) as file:
        head, rest_of_line = file.read(HEAD_CHARS), file.readline(MAX_RECORD_CHARS)
        # A few more lines, in case the first records were long ones.
        while head.count("\n") < 5 and len(head) < MAX_RECORD_CHARS and rest_of_line:
            head, rest_of_line = head + rest_of_line, file.readline(MAX_RECORD_CHARS)
    return (head + rest_of_line).replace("\r\n", "\n")
