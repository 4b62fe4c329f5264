"""CSV and its relatives, parsed so that a stray quote costs at most its own row."""

import csv
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from textnets.errors import UserError
from textnets.io.readers.options import MAX_RECORD_CHARS

DELIMITERS = ("\t", ";", ",", "|")  # ties go to the one least likely to be part of a sentence
SAMPLE_LINES = 1000
Row = tuple[int, list[str]]  # the line on which it starts, and its cells


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    escape: str | None = None
    space_after_delimiter: bool = False
    quotes_are_sure: bool = True  # or else two stray ones may look like a text of several lines

    def parse(self, lines: Iterable[str], strict: bool) -> list[str] | None:
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.space_after_delimiter,
            strict=strict,
        )
        usual_limit = csv.field_size_limit(MAX_RECORD_CHARS)  # The whole program shares it.
        try:
            return next(reader)
        except csv.Error:
            return None
        finally:
            csv.field_size_limit(usual_limit)

    def split(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self.delimiter)


ONE_COLUMN = Dialect("\x1f")


class RowReader:
    """Rows of `width` cells wherever the file allows it. `repairs` counts the badly quoted."""

    def __init__(
        self,
        lines: Iterable[tuple[int, str]],
        dialect: Dialect,
        width: int | None,
        file: object = "",
    ) -> None:
        self.lines, self.dialect, self.width, self.file = iter(lines), dialect, width, file
        self.unread: deque[tuple[int, str]] = deque()
        self.repairs = 0

    def _next_line(self) -> tuple[int, str] | None:
        return self.unread.popleft() if self.unread else next(self.lines, None)

    def __iter__(self) -> Iterator[Row]:
        quote, escape = self.dialect.quote, self.dialect.escape
        for number, line in iter(self._next_line, None):
            special = (quote and quote in line) or (escape and escape in line)
            yield number, self._quoted(line) if special else self.dialect.split(line)

    def _fits(self, cells: list[str]) -> bool:
        return self.width in (None, len(cells))

    def _quoted(self, line: str) -> list[str]:
        further: list[tuple[int, str]] = []

        def continuing() -> Iterator[str]:
            yield line
            size = len(line)
            while size <= MAX_RECORD_CHARS and (following := self._next_line()):
                further.append(following)
                size += len(following[1])
                yield following[1]

        cells = self.dialect.parse(continuing(), strict=True)
        if (
            cells is not None
            and not further
            and (self._fits(cells) or self.dialect.delimiter != "\t")
        ):
            return cells
        if cells is not None and self._fits(cells):
            self._require_one_reading(line, further)
            return cells
        self.unread.extendleft(reversed(further))
        self.repairs += 1
        literal = self.dialect.split(line)
        if self._fits(literal):
            return literal
        return self.dialect.parse([line.rstrip("\r\n")], strict=False) or literal

    def _require_one_reading(self, line: str, further: list[tuple[int, str]]) -> None:
        """Two stray quotes in a TSV can look like one text that spans the rows between them."""
        tabs = {text.count("\t") for text in (line, *(text for _, text in further))}
        if not self.dialect.quotes_are_sure and len(tabs) == 1 and tabs != {0}:
            raise UserError(
                f"Lines {further[0][0] - 1} to {further[-1][0]} of {self.file} may be one quoted "
                "text, or rows with stray quotes. Pass --quotes for the first reading, or "
                "--no-quotes for the second."
            )


@dataclass(frozen=True)
class Fit:
    dialect: Dialect
    share: float  # of the sample's rows that have its most common width, with no repair


def _fit(lines: list[str], dialect: Dialect) -> Fit:
    reader = RowReader(enumerate(lines), dialect, None)
    rows = [cells for _, cells in reader if any(map(str.strip, cells))]
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return Fit(dialect, (max(widths.values(), default=0) - reader.repairs) / max(len(rows), 1))


def _wrapped_cells(lines: list[str], delimiter: str, quote: str) -> int:
    cells = (cell.strip() for line in lines for cell in line.split(delimiter))
    return sum(len(cell) > 1 and cell[0] == cell[-1] == quote for cell in cells)


def _quotings(lines: list[str], delimiter: str) -> Iterator[Dialect]:
    """In order of preference."""
    usual = Dialect(delimiter)
    if _wrapped_cells(lines, delimiter, "'") > max(
        _wrapped_cells(lines, delimiter, '"'), len(lines) / 2
    ):
        yield replace(usual, quote="'")
    yield usual
    if delimiter == "\t":
        yield replace(usual, quote=None)
    yield replace(usual, quote="'")
    yield replace(usual, escape="\\")
    yield replace(usual, space_after_delimiter=True)


def best_fit(head: str, delimiter: str | None) -> Fit:
    """The dialect under which the start of a file is most nearly a table."""
    # Not CleverCSV: it finds no dialect in the first 300 lines of amazon-24's Pet_Supplies, and
    # misreads quotes that follow a delimiter and a space.
    lines = [line + "\n" for line in head.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]]
    present = [delimiter] if delimiter else [d for d in DELIMITERS if d in head] or [","]
    fits = []
    for dialect in (dialect for d in present for dialect in _quotings(lines, d)):
        fits.append(_fit(lines, dialect))
        if fits[-1].share == 1:
            break
    return max(fits, key=lambda fit: fit.share)
