"""Working out how a source is stored, from its name and its first lines."""

import itertools
import logging
import re
from collections import Counter
from dataclasses import replace

from textnets.errors import UserError
from textnets.io.readers.decoding import UNDECODED, detect_encoding, detect_encodings, read_head
from textnets.io.readers.delimited import ONE_COLUMN, Dialect, best_fit
from textnets.io.readers.headers import find_header
from textnets.io.readers.json_records import json_tables, parse_line
from textnets.io.readers.names import is_known_name
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.parquet import class_names, parquet_schema
from textnets.io.readers.records import FASTTEXT_LABEL, Layout, raw_records, row_key
from textnets.io.readers.sources import Source
from textnets.io.readers.workbooks import choose_sheet

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 500
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def find_layout(source: Source, options: ReadOptions) -> Layout:
    if source.documents:
        return _of_parts(source, "documents", [part for part, _ in source.documents], options)
    with source.open() as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        return Layout(source, "parquet", class_names=class_names(parquet_schema(source)))
    if source.suffix in (".xlsx", ".xlsm"):
        return _with_header(
            Layout(source, "xlsx", part=choose_sheet(source, options.sheet)), options
        )
    if source.suffix == ".conllu":
        raise UserError(f"{source} is a treebank. Give it to `textnets probe --concept pos`.")
    if source.labels:
        return _of_parts(source, "titles and labels", [source, source.labels], options)
    encoding = options.encoding or detect_encoding(source)
    head = read_head(source, encoding)
    lines = [line for line in head.split("\n") if line.strip()][:20]
    if not lines:
        return Layout(source, "text", encoding)
    are_objects = [isinstance(parse_line(line), dict) for line in lines]
    objects, is_one_value = sum(are_objects), len(lines) == 1 or not are_objects[0]
    may_wrap = re.match(r'\s*(\{\s*"|\[\s*\[\s*["\d])', head) and is_one_value
    if may_wrap and (table := _as_json_table(source, encoding)):
        return table
    opens_array = re.match(r"\s*\[\s*[{\]\[]", head)
    if not opens_array and objects > (0 if source.suffix in _JSON_SUFFIXES else len(lines) / 2):
        return Layout(source, "json lines", encoding)
    if source.suffix in _JSON_SUFFIXES or (opens_array and source.suffix not in _TABLE_SUFFIXES):
        one_line_each = source.suffix in _JSON_SUFFIXES[1:] and not opens_array
        return Layout(source, "json lines" if one_line_each else "json", encoding)
    find_label = FASTTEXT_LABEL.match if source.suffix in _TABLE_SUFFIXES else FASTTEXT_LABEL.search
    if sum(bool(find_label(line.lstrip())) for line in lines) > len(lines) / 2:
        return Layout(source, "fasttext", encoding)
    if dialect := _dialect(source, head, lines[0], options):
        if options.quotes is not None:
            dialect = replace(dialect, quote=(dialect.quote or '"') if options.quotes else None)
        elif dialect.delimiter == "\t":
            dialect = replace(dialect, quotes_are_sure=False)
        return _with_header(Layout(source, "delimited", encoding, dialect), options)
    return Layout(source, "text", encoding)


def _of_parts(source: Source, format: str, parts: list[Source], options: ReadOptions) -> Layout:
    encodings = (options.encoding,) * len(parts) if options.encoding else detect_encodings(parts)
    return Layout(source, format, part_encodings=encodings)


def _dialect(source: Source, head: str, first_line: str, options: ReadOptions) -> Dialect | None:
    """None for plain text."""
    fit = best_fit(head, options.delimiter)
    delimiter, is_table = fit.dialect.delimiter, source.suffix in _TABLE_SUFFIXES
    if options.delimiter:
        return fit.dialect
    fits_well = fit.share >= 0.9 and fit.dialect.quote == '"'
    if is_table and is_known_name(first_line.strip('" \r')) and not fits_well:
        return ONE_COLUMN
    first_cells = [cell.strip("\"' ") for cell in first_line.split(delimiter)]
    if len(first_cells) > 1 and any(map(is_known_name, first_cells)) and is_table:
        return fit.dialect
    in_prose = head.count(delimiter + " ") == head.count(delimiter)
    if is_table:
        return fit.dialect if fit.share >= (0.9 if in_prose else 0.4) else ONE_COLUMN
    return fit.dialect if fit.share >= 0.8 and (delimiter == "\t" or not in_prose) else None


def _with_header(layout: Layout, options: ReadOptions) -> Layout:
    rows = list(itertools.islice(raw_records(layout), SAMPLE_ROWS))
    if not rows:
        return replace(layout, names=("0",))
    at, is_in_doubt = find_header(rows, options)
    if is_in_doubt:
        line, cells = rows[at or 0]
        raise UserError(
            f"Line {line} of {layout.source} could be a header or data: {', '.join(cells)[:100]}. "
            "Say which with --header or --no-header."
        )
    if at is None:
        widths = Counter(len(cells) for _, cells in rows)
        width = max(widths) if layout.format == "xlsx" else widths.most_common(1)[0][0]
        return replace(layout, names=tuple(map(str, range(width))))
    line, cells = rows[at]
    if UNDECODED in "".join(cells):
        raise UserError(
            f"{layout.source}, line {line}: the header is not valid {layout.encoding}. "
            "Name the file's encoding with --encoding."
        )
    names: list[str] = []
    for place, name in enumerate(map(str.strip, cells)):
        names.append(f"{name}_{place}" if name in names else name or f"unnamed_{place}")
    for below, own in rows[at + 1 : at + 3]:
        if own[0].startswith('{"ImportId"'):  # the last of Qualtrics's three header rows
            line = below
    above = frozenset(row_key(cells) for _, cells in rows[: at + 1])
    return replace(layout, names=tuple(names), has_header=True, first_line=line + 1, above=above)


def _as_json_table(source: Source, encoding: str) -> Layout | None:
    if not (tables := json_tables(source, encoding)):
        return None
    if others := [repr(path) for path, _ in tables[1:]]:
        logger.warning(
            "Taking the records in %r of %s, and leaving out those in %s. To read these, save "
            "them as a file of their own.",
            *(tables[0][0], source, ", ".join(others)),
        )
    return Layout(source, "json table", encoding, part=tables[0][0] or None)
