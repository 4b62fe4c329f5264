"""Working out how a source is stored, from its name and its first lines."""

import itertools
import re
from collections import Counter
from dataclasses import replace

from textnets.errors import UserError
from textnets.io.readers.columns import is_known_name, parse_rating
from textnets.io.readers.decoding import UNDECODED, detect_encoding, detect_encodings, read_head
from textnets.io.readers.delimited import ONE_COLUMN, Dialect, Row, best_fit
from textnets.io.readers.json_records import parse_line
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.records import Layout, raw_records
from textnets.io.readers.sources import Source

SAMPLE_ROWS = 500
MOST_TITLE_ROWS = 10
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_NAME = re.compile(r"[^\W\d][\w.#/()-]*( [\w#/()-]+){0,2}")


def find_layout(source: Source, options: ReadOptions) -> Layout:
    if source.documents:
        return _of_parts(source, "documents", [part for part, _ in source.documents], options)
    with source.open() as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        return Layout(source, "parquet")
    if source.suffix in (".xlsx", ".xlsm"):
        return _with_header(Layout(source, "xlsx"), options)
    if source.suffix == ".conllu":
        raise UserError(f"{source} is a treebank. Give it to `textnets probe --concept pos`.")
    if source.labels:
        return _of_parts(source, "titles and labels", [source, source.labels], options)
    encoding = options.encoding or detect_encoding(source)
    head = read_head(source, encoding)
    lines = [line for line in head.split("\n") if line.strip()][:20]
    if not lines:
        return Layout(source, "text", encoding)
    objects = sum(isinstance(parse_line(line), dict) for line in lines)
    opens_array = re.match(r"\s*\[\s*[{\]\[]", head)
    if not opens_array and objects > (0 if source.suffix in _JSON_SUFFIXES else len(lines) / 2):
        return Layout(source, "json lines", encoding)
    if source.suffix in _JSON_SUFFIXES or (opens_array and source.suffix not in _TABLE_SUFFIXES):
        one_line_each = source.suffix in _JSON_SUFFIXES[1:] and not opens_array
        return Layout(source, "json lines" if one_line_each else "json", encoding)
    if sum(line.lstrip().startswith("__label__") for line in lines) > len(lines) / 2:
        return Layout(source, "fasttext", encoding)
    if dialect := _dialect(source, head, lines[0], options):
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
    if is_table and is_known_name(first_line.strip('" ')) and fit.share < 0.9:
        return ONE_COLUMN
    first_cells = [cell.strip("\"' ") for cell in first_line.split(delimiter)]
    if len(first_cells) > 1 and any(map(is_known_name, first_cells)) and is_table:
        return fit.dialect
    in_prose = head.count(delimiter + " ") == head.count(delimiter)
    if is_table:
        return fit.dialect if fit.share >= (0.9 if in_prose else 0.4) else ONE_COLUMN
    return fit.dialect if fit.share >= 0.8 and (delimiter == "\t" or not in_prose) else None


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _is_header(cells: list[str], below: list[list[str]], options: ReadOptions) -> bool:
    chosen = (options.text_column, *options.label_columns, options.rating_column)
    asked_for = {name.casefold() for name in chosen if isinstance(name, str) and not name.isdigit()}
    named = odd_one_out = False
    for at, cell in enumerate(map(str.strip, cells)):
        column = [row[at].strip() for row in below if at < len(row) and row[at].strip()]
        if cell and column.count(cell) <= len(column) // 100:
            named |= is_known_name(cell) or cell.casefold() in asked_for
            numeric = all(parse_rating(value) is not None for value in column)
            odd_one_out |= bool(column) and (numeric or len(set(column)) <= len(column) / 2)
    if named:
        return all(len(cell) < 80 for cell in cells)
    return odd_one_out and all(_NAME.fullmatch(cell.strip()) for cell in cells if cell.strip())


def _header_index(rows: list[Row], options: ReadOptions) -> int | None:
    """Rows above a header are its title, and have fewer cells filled than the data has."""
    if options.header is False:
        return None
    usual = Counter(_filled(cells) for _, cells in rows).most_common(1)[0][0]
    for at, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        if _filled(cells) < min(usual, 2) and not (len(cells) > 1 and is_known_name(cells[-1])):
            continue
        if options.header or _is_header(cells, [row for _, row in rows[at + 1 :]], options):
            return at
        if _filled(cells) >= usual:
            break
    return None


def _with_header(layout: Layout, options: ReadOptions) -> Layout:
    rows = list(itertools.islice(raw_records(layout), SAMPLE_ROWS))
    if not rows:
        return replace(layout, names=("0",))
    at = _header_index(rows, options)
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
    first_line = line + 1 + sum(cell.count("\n") for cell in cells) * (layout.format != "xlsx")
    return replace(layout, names=tuple(names), has_header=True, first_line=first_line)
