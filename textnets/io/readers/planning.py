"""Deciding how each file is read, and saying so."""

import itertools
import logging
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from textnets.errors import UserError
from textnets.io.dates import find_date_order, has_open_order, read_date
from textnets.io.readers.annotations import Fields, find_tool
from textnets.io.readers.columns import Roles, find_roles
from textnets.io.readers.decoding import announce
from textnets.io.readers.examples import Reading
from textnets.io.readers.layout import SAMPLE_ROWS, find_layout
from textnets.io.readers.names import is_body_name, is_known_name, says_review
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.records import Layout, fields_of, raw_records
from textnets.io.readers.sample import value_at
from textnets.io.readers.scales import on_one_footing, rating_rule
from textnets.io.readers.sources import Source

logger = logging.getLogger(__name__)

SAMPLE_CHARS = 2**19
FURTHER_CHARS = 2**25  # in all files together, where their first rows leave a column in doubt
SAMPLE_DATES = 30
RATING_CHARS = 2**23  # In all files together, this much is searched for stated scales.
_UNIFORM = ("text", "documents", "fasttext", "titles and labels")  # their fields are our own


def _first_rows(layout: Layout, chars: int, count: int | None) -> list[Fields]:
    first = next(Reading(layout, Roles(())).chunks(chars), [])[:count]
    parsed = [fields_of(layout, content) for _, content in first]
    rows = [fields for fields in parsed if isinstance(fields, dict)]
    if parsed and not rows:
        raise UserError(
            f"{layout.source}, line {first[0][0]}: {parsed[0]}, and no record near it can be read "
            f"as {layout.format} either. Check the file's format and --encoding."
        )
    return rows


def _roles(layout: Layout, rows: list[Fields], options: ReadOptions, text_only: bool) -> Roles:
    if not rows:
        return Roles(("text",))
    if tool := None if text_only else find_tool(rows, layout.class_names):
        rows = [plain for plain in map(tool.plain, rows) if isinstance(plain, dict)] or rows
    names = layout.names or tuple(dict.fromkeys(itertools.chain.from_iterable(rows)))
    return find_roles(str(layout.source), layout.source.stem, names, rows, options, text_only, tool)


def _is_settled(layout: Layout, rows: list[Fields], roles: Roles, text_only: bool) -> bool:
    """Not while a column with a usual name has been mostly empty, or a label may yet appear."""
    usual = filter(is_known_name, set(itertools.chain.from_iterable(rows)))
    is_sparse = (sum(value_at(r, n) in (None, "") for r in rows) > len(rows) / 2 for n in usual)
    has_label = text_only or roles.label or roles.fixed_label or roles.flags or layout.names
    return layout.format in _UNIFORM or (bool(has_label) and not any(is_sparse))


def _inner_list(rows: list[Fields], options: ReadOptions) -> str | None:
    """Returns the field in which each record, such as a product or a page, lists its reviews."""
    fields = [field for row in rows for field in row.items()]
    is_named = any(value_at(row, str(name)) for row in rows for name in options.text_columns)
    if is_named or any(isinstance(cell, str) and is_body_name(key) for key, cell in fields):
        return None
    lists = ((key, cell) for key, cell in fields if isinstance(cell, list) and cell)
    return next(
        (key for key, cell in lists if says_review(key) and isinstance(cell[0], dict)), None
    )


def _reading(layout: Layout, options: ReadOptions, text_only: bool, further: int) -> Reading:
    rows = _first_rows(layout, SAMPLE_CHARS, SAMPLE_ROWS)
    if layout.format.startswith("json") and (inner := _inner_list(rows, options)):
        layout = replace(layout, inner=inner)
        rows = _first_rows(layout, SAMPLE_CHARS, SAMPLE_ROWS)
    with suppress(UserError):  # more rows may settle it, and otherwise it is raised again
        roles = _roles(layout, rows, options, text_only)
        if _is_settled(layout, rows, roles, text_only):
            return Reading(layout, roles)
    rows = _first_rows(layout, max(further, SAMPLE_CHARS), None)
    return Reading(layout, _roles(layout, rows, options, text_only))


def _cells(layout: Layout, column: str) -> Iterator[Any]:
    """Yields a column's filled cells, as far into the file as the caller reads."""
    for _, content in raw_records(layout):
        fields = fields_of(layout, content)
        cell = value_at(fields, column) if isinstance(fields, dict) else None
        if cell is not None and str(cell).strip():
            yield cell


def _with_date_order(reading: Reading, order: str | None) -> Reading:
    if not (column := reading.roles.date):
        return reading
    where = f"The column {column} of {reading.name}"
    first = list(itertools.islice(_cells(reading.layout, column), SAMPLE_ROWS))
    if not order and any(map(has_open_order, first)):
        order = find_date_order(_cells(reading.layout, column), where)
    tried = first[:: len(first) // SAMPLE_DATES + 1]
    unread = [cell for cell in tried if read_date(cell, order) is None]
    if len(unread) > len(tried) / 2:
        raise UserError(
            f"{where} holds values such as {str(unread[0])[:60]!r}, which are not dates"
            f"{f' in the order {order}' if order else ''}. A date needs its year, and cannot count "
            "back from today. Give --date-column another column, or leave the option out."
        )
    return replace(reading, roles=replace(reading.roles, date_order=order))


def _with_rating_rule(reading: Reading, options: ReadOptions, chars: int) -> Reading:
    if not (column := reading.roles.rating):
        return reading
    rows = _first_rows(reading.layout, SAMPLE_CHARS // 8, None)
    # A file that stores its ratings as numbers cannot state a scale in them.
    if not all(isinstance(value_at(row, column), int | float) for row in rows):
        rows = _first_rows(reading.layout, max(chars, SAMPLE_CHARS // 8), None)
    rule = rating_rule(reading.name, column, [value_at(row, column) for row in rows], options)
    return replace(reading, roles=replace(reading.roles, rating_rule=rule))


def read_alike(readings: Sequence[Reading]) -> list[Reading]:
    """Puts files' ratings on one footing, and joins a title in all of them or in none."""
    rules = on_one_footing([reading.roles.rating_rule for reading in readings])
    in_use = {reading.roles.texts for reading in readings}
    alike = []
    for reading, rule in zip(readings, rules, strict=True):
        roles = reading.roles
        texts = roles.with_title if roles.with_title in in_use else roles.texts
        alike.append(replace(reading, roles=replace(roles, texts=texts, rating_rule=rule)))
    return alike


def _notes(roles: Roles) -> Iterator[str]:
    yield from roles.notes
    if len(roles.with_title) > len(roles.texts):
        options = " ".join(f"--text-column {shlex.quote(name)}" for name in roles.with_title)
        yield f"Leaving out the column {roles.with_title[0]!r}. To read it too, add {options}."


def _choices(reading: Reading) -> str:
    layout, roles = reading.layout, reading.roles
    facts = [f"{roles.tool.name}'s {layout.format}" if roles.tool else layout.format]
    facts += layout.encodings
    if layout.part:
        facts.append(f"the {'sheet' if layout.format == 'xlsx' else 'records in'} {layout.part!r}")
    if layout.inner:
        facts.append(f"the rows in each record's {layout.inner!r}")
    if layout.names:
        facts.append(
            f"header on line {layout.first_line - 1}" if layout.has_header else "no header"
        )
    if layout.format not in _UNIFORM:
        columns = {"text": roles.texts, "label": [roles.label], "rating": [roles.rating]}
        columns |= {"group": [roles.group], "date": [roles.date]}
        facts += [f"{role} in {' and '.join(map(repr, c))}" for role, c in columns.items() if c[0]]
    if roles.date_order:
        facts.append(f"dates in the order {roles.date_order}")
    if roles.fixed_label:
        facts.append("labelled by the file's name")
    return ", ".join(facts)


def _announce(readings: Iterable[Reading]) -> None:
    alike = defaultdict(list)
    for reading in readings:
        alike[_choices(reading)].append(reading.layout.source.location.name)
    for choices, names in alike.items():
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        logger.info("%s%s: %s.", names[0], more, choices)
    for note in dict.fromkeys(note for reading in readings for note in _notes(reading.roles)):
        logger.info(note)


def readings_of(
    sources: Sequence[Source], options: ReadOptions, text_only: bool = False
) -> list[Reading]:
    """Looks at the start of every file, so that a mistake is reported before any long work."""
    if options.label_separator and not options.multi_label:
        raise UserError("--label-separator is for sets of labels. Add --multi-label.")
    readings = []
    for source in sources:
        layout = find_layout(source, options)
        for encoding in layout.encodings:
            announce(source, encoding)
        reading = _reading(layout, options, text_only, FURTHER_CHARS // len(sources))
        reading = _with_rating_rule(reading, options, RATING_CHARS // len(sources))
        readings.append(_with_date_order(reading, options.date_order))
    readings = read_alike(readings)
    _announce(readings)
    return readings
