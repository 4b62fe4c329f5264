"""Excel workbooks: which sheet is the table, and its cells as text."""

import io
import logging
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from textnets.errors import UserError, suggest
from textnets.io.readers.options import MAX_WHOLE_BYTES
from textnets.io.readers.sources import Source

logger = logging.getLogger(__name__)


@contextmanager
def _sheets(source: Source) -> Iterator[dict[str, Any]]:
    import openpyxl

    with source.open() as file:
        content = io.BytesIO(file.read(MAX_WHOLE_BYTES))
        if sum(part.file_size for part in zipfile.ZipFile(content).infolist()) > MAX_WHOLE_BYTES:
            raise UserError(
                f"{source} unpacks to more than the limit of {MAX_WHOLE_BYTES:,} bytes "
                "for a workbook. Save it as CSV."
            )
    try:
        sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs write wrong ones
        yield {sheet.title: sheet for sheet in sheets}
    except (KeyError, ValueError, SyntaxError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{source} is not a whole workbook ({error}). Save it again.") from error


def _rows(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    return (["" if x is None else unescape(str(x)) for x in cells] for cells in sheet.values)


def _merged_ranges(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, each range's first column and last row. A read-only sheet lists none."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as xml:
        found = re.findall(rb'mergeCell ref="(\w+:\w+)"', xml.read())
    ranges = defaultdict(list)
    for column, top, _, bottom in (range_boundaries(x.decode()) for x in found):
        ranges[top].append((column - 1, bottom))
    return ranges


def sheet_rows(source: Source, name: str) -> Iterator[tuple[int, list[str]]]:
    """A merged cell's value holds for each of its rows."""
    with _sheets(source) as sheets:
        ranges, merged = _merged_ranges(sheets[name]), dict[int, tuple[list[str], int]]()
        for number, cells in enumerate(_rows(sheets[name]), 1):
            merged |= {at: (cells[at : at + 1], bottom) for at, bottom in ranges.get(number, ())}
            for at, (value, bottom) in merged.items():
                if number <= bottom and value:
                    cells += [""] * (at + 1 - len(cells))
                    cells[at] = value[0]
            yield number, cells


def choose_sheet(source: Source, wanted: str | int | None) -> str:
    """The visible one with the most filled cells, unless one is `wanted`."""
    with _sheets(source) as sheets:
        names = list(sheets)
        if wanted is not None:
            known = {str(at): name for at, name in enumerate(names)}
            known |= {name.strip().casefold(): name for name in names}
            if found := known.get(str(wanted).strip().casefold()):
                return found
            raise UserError(f"{source} has no sheet {wanted}. {suggest(str(wanted), names)}")
        if len(names) == 1:
            return names[0]
        sizes = {n: sum(bool(x.strip()) for r in _rows(s) for x in r) for n, s in sheets.items()}
        chosen = max(
            names, key=lambda n: (sizes[n] > 0, sheets[n].sheet_state == "visible", sizes[n])
        )
    if others := [repr(name) for name in names if sizes[name] and name != chosen]:
        logger.info(
            "Taking the sheet %r of %s, and leaving out %s. --sheet names another.",
            *(chosen, source, ", ".join(others)),
        )
    return chosen
