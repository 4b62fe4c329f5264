"""Which of a table's first rows is its header. Rows above that are a title."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from textnets.io.readers.delimited import Row
from textnets.io.readers.names import is_known_name, is_name_like, is_strong_name
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.ratings import parse_rating

MOST_TITLE_ROWS = 20
_NAME = re.compile(r"[^\W\d][\w.#/()-]*( [\w#/()-]+){0,2}")
_NOT_A_VALUE = re.compile(r"(?i)\W*|n/?a|nan|null|none")
_QUESTION = re.compile(r"(?s).*[?:\uff1f\]]\s*(\*|\(.*\))?")
CellRows = Sequence[Sequence[str]]


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _has_digits(value: str) -> bool:
    """Like a number, a date or a time."""
    return parse_rating(value) is not None or sum(map(str.isdigit, value)) > len(value) / 2


class _Evidence(NamedTuple):
    """For a row being the header, judged by the columns below it."""

    names: int  # usual ones, or those asked for
    unlike: int  # cells of another type than their column
    new: int  # cells whose column otherwise repeats its values
    fitting: int  # cells that are like their column


def _evidence(cells: Sequence[str], below: CellRows, asked_for: set[str]) -> _Evidence:
    names = unlike = new = fitting = 0
    below = [row for row in below if [*map(str.casefold, row)] != [*map(str.casefold, cells)]]
    for at, cell in enumerate(cells):
        column = Counter(row[at] for row in below if at < len(row) and row[at])
        if not cell:
            continue
        if column[cell] > column.total() // 100:
            fitting += 1
            continue
        names += 2 if is_strong_name(cell) or cell.casefold() in asked_for else is_known_name(cell)
        if not column:
            continue
        if sum(n for value, n in column.items() if _has_digits(value)) > 0.8 * column.total():
            fitting += _has_digits(cell)
            unlike += not _has_digits(cell) and not _NOT_A_VALUE.fullmatch(cell)
        else:
            new += len(column) <= column.total() / 2
    return _Evidence(names, unlike, new, fitting)


def _reads_as_names(cells: Sequence[str], evidence: _Evidence) -> bool:
    filled = list(filter(None, cells))
    if evidence.fitting < len(filled) and filled == [str(at) for at in range(len(filled))]:
        return True  # pandas numbers columns that have no names.
    if evidence.names:  # one alone, beside a long text, is a rare label
        return evidence.names > 2 or evidence.unlike > 0 or max(map(len, filled)) < 80
    if evidence.fitting or not evidence.unlike + evidence.new:
        return False
    questions = sum(bool(_QUESTION.fullmatch(cell)) for cell in filled)
    plain = sum(bool(_NAME.fullmatch(cell)) for cell in filled)
    return (
        bool(evidence.unlike)
        or plain == len(filled)
        or questions > 1
        or (questions + plain == len(filled) and not any(map(str.islower, filled)))
    )


def _is_data(below: CellRows, evidence: _Evidence) -> bool:
    """A title of two cells can pass for a row, but not with usual names close below it."""
    named_below = any(sum(map(is_known_name, row)) > 1 for row in below[:MOST_TITLE_ROWS])
    return not named_below and (bool(evidence.fitting) or not evidence.new + evidence.unlike)


def _displaces(
    rows: CellRows, at: int, earlier: int, names: Mapping[int, int], after_gap: bool
) -> bool:
    """Whether the row at `earlier` is a title. If not, this one is data with a rare label."""
    cells, before = rows[at], rows[earlier]
    if [*map(str.casefold, cells)] == [*map(str.casefold, before)]:
        return False
    if names[earlier] > (3 if names[at] else 2) and _filled(before) >= _filled(cells):
        return False
    sizes = sorted(len("".join(row)) for row in rows[at + 1 :]) or [0]
    is_short = len("".join(cells)) < (1 if names[at] else 0.6) * sizes[len(sizes) // 10]
    asks = sum(bool(_QUESTION.fullmatch(cell)) for cell in cells) > 1
    is_fuller = names[at] > max(names[earlier], 2) or _filled(cells) > _filled(before)
    return is_fuller or after_gap or asks or (is_short and (names[at] > 0 or names[earlier] < 2))


def _may_be_data(cells: Sequence[str], below: CellRows, evidence: _Evidence) -> bool:
    """Whether what reads as a header could as well be a text and a rare label."""
    if len(cells) != 2 or evidence.unlike or evidence.names > 2 or not all(cells):
        return False
    if max(len(cell.split()) for cell in cells) <= 3 and any(map(is_name_like, cells)):
        return False

    def case(value: str) -> tuple[bool, bool]:
        return value[0].isupper(), value[0].islower()

    columns = ([row[at] for row in below if len(row) > at and row[at]] for at in (0, 1))
    return all(
        any(case(cell)) and sum(case(x) == case(cell) for x in column) > len(column) / 2
        for cell, column in zip(cells, columns, strict=True)
    )


def _may_be_header(cells: Sequence[str], below: CellRows, evidence: _Evidence) -> bool:
    """Whether what reads as data has a label that never comes again, and no long text."""
    repeats = any(cell and cell == x for row in below for cell, x in zip(cells, row, strict=False))
    return bool(evidence.new) and not (evidence.fitting or repeats) and max(map(len, cells)) < 80


def find_header(numbered: Sequence[Row], options: ReadOptions) -> tuple[int | None, bool]:
    """Its place among the rows, and whether the first row could be read the other way too."""
    if options.header is False:
        return None, False
    rows = [[cell.strip() for cell in row] for _, row in numbered]
    known = (name for columns in options.known_columns for name in (*columns.text, *columns.label))
    chosen = [*options.text_columns, *options.label_columns, *options.keep_columns, *known]
    chosen += filter(None, (options.rating_column, options.group_column, options.date_column))
    asked_for = {name.casefold() for name in chosen if isinstance(name, str) and not name.isdigit()}
    usual = Counter(map(_filled, rows)).most_common(1)[0][0]
    header, wide, names = None, [], {}
    for at, cells in enumerate(rows[:MOST_TITLE_ROWS]):
        if _filled(cells) < min(usual, 2) and not (len(cells) > 1 and is_known_name(cells[-1])):
            continue
        evidence, is_wide = _evidence(cells, rows[at + 1 :], asked_for), _filled(cells) >= usual
        if is_wide:
            wide.append((at, evidence))
        if _reads_as_names(cells, evidence) and (header is None or not evidence.fitting):
            names[at], after_gap = evidence.names, numbered[at][0] > numbered[at - 1][0] + 1
            if header is None or _displaces(rows, at, header, names, after_gap):
                header = at
        if is_wide and (usual == 1 or (at not in names and _is_data(rows[at + 1 :], evidence))):
            break
    first, evidence = wide[0] if wide else (0, _Evidence(0, 0, 0, 0))
    if options.header:
        return first if header is None else header, False
    if header is None:
        return None, _may_be_header(rows[first], rows[first + 1 :], evidence)
    is_asked_for = any(cell.casefold() in asked_for for cell in rows[0])
    is_first = header == first == 0 and not is_asked_for
    return header, is_first and _may_be_data(rows[0], rows[1:], evidence)
