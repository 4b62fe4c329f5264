"""What a user can say about how to read and split files, and the limits that apply regardless."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, NamedTuple

from textnets.errors import UserError
from textnets.io.dates import DATE_ORDERS
from textnets.options import Option, column_option, seed_option

MAX_RECORD_CHARS = 16_000_000
MAX_LITERAL_CHARS = 2_000_000  # parsing a Python literal takes hundreds of times its size
MAX_NESTING = 100
MAX_WHOLE_BYTES = 500_000_000  # of a workbook unpacked, or a JSON object: all is held in memory
MAX_MALFORMED = 0.1
FEW_MALFORMED = 5  # this many bad rows never fail a file, however short it is
Column = str | int | None
ColumnChoice = str | int | Sequence[str | int] | None
_FOR_PROGRAMS = (
    "idna",
    "punycode",
    "unicode-escape",
    "raw-unicode-escape",
)  # codecs, not for files


def _listed(given: ColumnChoice) -> list[str | int]:
    return [given] if isinstance(given, str | int) else list(given or ())


class RatingScale(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g}-{self.high:g}"


def _named_scale(given: object) -> tuple[str, RatingScale]:
    file, _, ends = str(given).rpartition("=")
    match = re.fullmatch(r"(-?\d+(?:\.\d+)?) ?(?:-|to|\.\.) ?(-?\d+(?:\.\d+)?)", ends.strip())
    if not match or float(match[1]) >= float(match[2]):
        raise UserError(
            f"--rating-scale takes the lowest and the highest rating, not {given!r}. "
            "Give 1-5, say, or FILE=1-10 for one file."
        )
    return file, RatingScale(float(match[1]), float(match[2]))


@dataclass(frozen=True)
class ColumnNames:
    """Those from which a model's training data was read."""

    text: tuple[str, ...]
    label: tuple[str, ...] = ()  # several hold 0 or 1 each
    label_separator: str | None = None
    rating: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    text_column: Annotated[
        ColumnChoice,
        column_option("The text's column, if not found unaided. Repeat it to join columns.", True),
    ] = None
    label_column: Annotated[
        ColumnChoice,
        column_option(
            "The label's column, if not found unaided. Repeat it for columns of 0 or 1.", True
        ),
    ] = None
    rating_column: Annotated[
        Column, column_option("The rating's column, if not found unaided.")
    ] = None
    label_from_filename: Annotated[bool, Option("Label each row with its file's name.")] = False
    header: Annotated[bool | None, Option("Whether a table has a header. Default: detected.")] = (
        None
    )
    delimiter: Annotated[str | None, Option("One character, or 'tab'. Default: detected.")] = None
    encoding: Annotated[
        str | None, Option("Such as cp1252; obeyed strictly. Default: detected.")
    ] = None
    max_malformed: Annotated[
        float, Option("The share of a file's rows that may be malformed.", min=0, max=1)
    ] = MAX_MALFORMED
    multi_label: Annotated[bool, Option("Each text has a set of labels.")] = False
    label_separator: Annotated[
        str | None, Option("Between the labels in a cell. Default: | or ; or ,")
    ] = None
    sheet: Annotated[Column, column_option("Of a workbook. Default: the one with most data.")] = (
        None
    )
    exact_labels: Annotated[bool, Option("Keep labels apart that differ only in spelling.")] = False
    quotes: Annotated[
        bool | None, Option("Whether quotes wrap a table's cells. Default: detected.")
    ] = None
    known_columns: tuple[ColumnNames, ...] = ()  # tried before any guess
    group_column: Annotated[
        Column,
        column_option("Rows that share its value, such as an author, stay on one side of a split."),
    ] = None
    date_column: Annotated[Column, column_option("The column of each row's date.")] = None
    date_order: Annotated[
        str | None,
        Option(
            "How to read 03/04/21. Default: as the column's other dates show.",
            metavar="dmy|mdy|ymd",
        ),
    ] = None
    keep_column: Annotated[
        ColumnChoice, column_option("Keep this column in the corpus too. Repeatable.", True)
    ] = None
    rating_scale: Annotated[
        str | Sequence[str] | None,
        Option(
            "The range of a real rating; other values mean 'not rated'. "
            "Repeat it as FILE=LOW-HIGH where files differ.",
            list[str],
            metavar="LOW-HIGH",
        ),
    ] = None
    uses_ratings: bool = True  # A command that does not is never refused over them.

    @property
    def text_columns(self) -> list[str | int]:
        return _listed(self.text_column)

    @property
    def label_columns(self) -> list[str | int]:
        return _listed(self.label_column)

    @property
    def keep_columns(self) -> list[str | int]:
        return _listed(self.keep_column)

    @property
    def rating_scales(self) -> dict[str, RatingScale]:
        """Returns the scales by file name or pattern, with "" for all other files."""
        return dict(map(_named_scale, _listed(self.rating_scale)))

    def __post_init__(self) -> None:
        if len(self.rating_scales) < len(_listed(self.rating_scale)):
            raise UserError(
                "--rating-scale is given twice for the same files. Name the file of each, as in "
                "--rating-scale shop.csv=1-5 --rating-scale survey.csv=0-10."
            )
        if self.date_order not in (None, *DATE_ORDERS):
            raise UserError(f"--date-order takes dmy, mdy or ymd, not {self.date_order!r}.")
        if self.date_order and self.date_column is None:
            raise UserError("--date-order is for a column of dates. Add --date-column.")
        if self.label_separator == "":
            raise UserError("--label-separator takes some text, such as '|'.")
        if self.label_from_filename and self.label_columns:
            raise UserError("Give --label-column or --label-from-filename, not both.")
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise UserError(f"--delimiter takes one character or 'tab', not {self.delimiter!r}.")
        try:
            "".encode(self.encoding or "utf-8")
            if codecs.lookup(self.encoding or "utf-8").name in _FOR_PROGRAMS:
                raise LookupError
        except (LookupError, ValueError):
            raise UserError(
                f"There is no encoding called {self.encoding}. Try utf-8, cp1252 or utf-16."
            ) from None


@dataclass(frozen=True)
class Splitting:
    test_fraction: Annotated[
        float | None, Option("Default: 0.4, up to about 100,000 rows; or 0 with --test.")
    ] = None
    seed: Annotated[int, seed_option()] = 0
    validation: Annotated[Any, Option("A published validation split.", str)] = None
    test: Annotated[Any, Option("A published test split.", str)] = None
    drop_repeats: Annotated[bool, Option("Keep one row of each text.")] = False
    test_after: Annotated[
        str | date | None,
        Option("Later rows are the test split. See --date-column.", str, metavar="DATE"),
    ] = None


def too_large(where: str) -> UserError:
    return UserError(
        f"{where}: one record is longer than the limit of {MAX_RECORD_CHARS:,} characters. "
        "Split it into several texts, or check that the file has line breaks."
    )
