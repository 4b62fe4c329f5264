"""Which column is the text, which the label and which the rating."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

from textnets.errors import UserError
from textnets.io.readers.annotations import Fields, Tool
from textnets.io.readers.label_sets import (
    find_separator,
    flag_of,
    is_missing,
    look_like_sets,
    vector_width,
)
from textnets.io.readers.names import (
    LABEL_NAMES,
    LABEL_SET_NAMES,
    RATING_NAMES,
    TEXT_NAMES,
    is_identifier,
    is_text_name,
    plain,
)
from textnets.io.readers.options import ColumnNames, RatingScale, ReadOptions
from textnets.io.readers.ratings import parse_rating

MULTI_LABEL_HINT = "Texts seem to have several labels each. To learn them all, add --multi-label."
NO_RATING = ("", "-", "na", "n/a", "nan", "null", "none")
MOST_DOTS = 3  # in the path of a nested field that is found unaided
_AMAZON_FILE = re.compile(r"(?:reviews_)?(.+?)(?:_(?:5|10))?")


@dataclass(frozen=True)
class Roles:
    texts: tuple[str, ...]  # joined
    label: str | None = None
    rating: str | None = None
    fixed_label: str | None = None  # from the file's name
    notes: tuple[str, ...] = ()
    multi_label: bool = False
    separator: str | None = None  # between the labels in one cell
    flags: tuple[str, ...] = ()  # columns of 0 or 1, each named after its label
    blank_flag_is_zero: bool = False  # or else it is a label that nobody gave
    vector_width: int = 0  # of a label that is a vector of 0 and 1
    tool: Tool | None = None
    is_text_named: bool = False  # by the user
    group: str | None = None
    date: str | None = None
    date_order: str | None = None
    kept: tuple[str, ...] = ()
    rating_scale: RatingScale | None = None  # as the user gave it


def value_at(fields: Fields, path: str | None) -> Any:
    """A field by its name, or else a nested one by a dotted path. None if there is none."""
    if path is None or path in fields:
        return fields.get(path or "")
    value: Any = fields
    for key in path.split("."):
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _nested_names(fields: Fields, prefix: str = "") -> Iterator[str]:
    for key, value in fields.items():
        if not isinstance(value, dict):
            if prefix:
                yield f"{prefix}{key}"
        elif prefix.count(".") < MOST_DOTS:
            yield from _nested_names(value, f"{prefix}{key}.")


class _Sample:
    def __init__(self, source: object, names: Sequence[str], rows: Sequence[Fields]) -> None:
        self.source, self.rows, self.records, self.names = source, len(rows), rows, list(names)
        found = dict.fromkeys(name for row in rows[:100] for name in _nested_names(row))
        self.nested = [name for name in found if name not in names][:200]
        self.values = {name: self._filled(name) for name in (*names, *self.nested)}
        self.length = cache(self._length)

    def _filled(self, name: str) -> list[Any]:
        values = (value_at(row, name) for row in self.records)
        return [x for x in values if (x.strip() if isinstance(x, str) else x is not None)]

    def refusal(self, cause: str, remedy: str) -> UserError:
        found = ", ".join(
            f"{at}: {name}" if name != str(at) else f"{at} ({str((values or [''])[0])[:20]!r})"
            for at, (name, values) in enumerate(self.values.items())
        )
        return UserError(f"{self.source} {cause}. Its columns are {found}. {remedy}.")

    def chosen(self, wanted: str | int | None, option: str) -> str | None:
        if wanted is None:
            return None
        names, wanted = list(self.values), str(wanted)
        alike = [name for name in names if plain(name) == plain(wanted)]
        if wanted in names or alike:
            return wanted if wanted in names else alike[0]
        if wanted.isdecimal() and int(wanted) < len(names):
            return names[int(wanted)]
        if values := self._filled(wanted):
            self.values[wanted] = values
            return wanted
        raise self.refusal(
            f"has no column {wanted}", f"Give {option} one of these names or numbers"
        )

    def is_sparse(self, name: str) -> bool:
        return len(self.values[name]) < self.rows / 2

    def named(self, known: Sequence[str], among: Sequence[str]) -> str | None:
        """A nested or mostly empty one only for want of another."""

        def own_name(name: str) -> str:
            return plain(name.rpartition(".")[2] if name in self.nested else name)

        found = [name for usual in known for name in among if own_name(name) == usual]
        return min(found, key=lambda n: (self.is_sparse(n), n in self.nested), default=None)

    def is_prose(self, name: str) -> bool:
        texts = [value for value in self.values[name][:500] if isinstance(value, str)]
        wordy = sum(text.count(" ") > 1 or not text.isascii() for text in texts)
        return not self.is_sparse(name) and (is_text_name(name) or wordy > len(texts) / 2)

    def _length(self, name: str) -> float:
        """The mean length of a column's texts."""
        texts = [
            len(v) for v in self.values[name] if isinstance(v, str) and parse_rating(v) is None
        ]
        return sum(texts) / max(self.rows, 1)

    def is_numeric(self, name: str) -> bool:
        values = [value for value in self.values[name] if str(value).lower() not in NO_RATING]
        return not values or fmean(parse_rating(value) is not None for value in values) >= 0.5

    def is_flag(self, name: str) -> bool:
        """A few odd cells are faults, but many kinds of them make it a count or a text."""
        values = [value for value in self.values[name] if not is_missing(value)]
        odd = [str(value) for value in values if flag_of(value) is None]
        return len(odd) <= len(values) / 4 and len(set(odd)) <= 2

    def omits_zeros(self, flags: Sequence[str]) -> bool:
        """Whether labelled rows have more blank flags than zeros."""
        rows = ([value_at(row, name) for name in flags] for row in self.records)
        cells = [cell for row in rows if not all(map(is_missing, row)) for cell in row]
        return sum(map(is_missing, cells)) > sum(flag_of(cell) is False for cell in cells)

    def present(self, known: Iterable[Sequence[str]]) -> list[str]:
        """The first of a model's sets of columns that is here, as far as it is."""
        by_name = {plain(name): name for name in self.values}
        found = ([by_name[plain(n)] for n in names if plain(n) in by_name] for names in known)
        return max(found, key=len, default=[])

    def is_categorical(self, name: str) -> bool:
        values = self.values[name]
        if len(values) <= self.rows / 2 or self.length(name) > 40 or is_identifier(name):
            return False
        if not all(isinstance(value, str | int | float) for value in values):
            return False
        return len(set(values)) <= max(len(values) / 2, 2)


def _find_text(sample: _Sample, free: list[str]) -> str:
    names = sample.values.keys()
    parents = {name.partition(".")[0] for name in sample.nested}
    free = [name for name in free if name not in parents] or free
    if (
        names & {"asin", "parent_asin"}
        and "overall" not in names
        and not sample.named(TEXT_NAMES, free)
    ):
        raise sample.refusal(
            "holds product metadata, with no review text",
            "Use the reviews file, or choose a column with --text-column",
        )
    by_length = sorted(free, key=sample.length, reverse=True)
    # A column called "review" may hold a review's id or its stars.
    wordy = [name for name in free if not sample.values[name] or not sample.is_numeric(name)]
    named = sample.named(TEXT_NAMES, wordy) or sample.named(["text"], free)
    if named and not sample.is_sparse(named):
        return named
    unclaimed = [
        name
        for name in by_length
        if (plain(name) not in LABEL_NAMES and not is_identifier(name)) or sample.length(name) > 20
    ]
    prose = [name for name in unclaimed if sample.is_prose(name) and not is_identifier(name)]
    if named and not prose:
        return named
    unclaimed = prose if named else unclaimed
    first, second = [*map(sample.length, unclaimed), 0, 0][:2]
    if len(free) == 1 or first > 2 * second or (len(prose) == 1 and prose == unclaimed[:1]):
        return (unclaimed or free)[0]
    raise sample.refusal("has no column that is clearly the text", "Choose with --text-column")


def _guess_label(sample: _Sample, free: list[str], roles: Roles) -> Roles:
    candidates = [name for name in free if sample.is_categorical(name)]
    if len(candidates) == 1:
        return replace(roles, label=candidates[0])
    if candidates and sample.names[0] == "0":
        raise sample.refusal(
            f"has several columns that could be the label ({', '.join(candidates)})",
            "Choose with --label-column",
        )
    others = ", ".join(map(repr, candidates or [n for n in free if not is_identifier(n)]))
    note = f"Reading no label. To use one of {others}, pass --label-column."
    return replace(roles, notes=(note,) if others else ())


def _known_text(sample: _Sample, known: Sequence[ColumnNames]) -> tuple[str, ...]:
    """A mere position is trusted only where it holds no labels or numbers."""
    found = sample.present(columns.text for columns in known)
    numbered = (name for name in found if name.isdecimal())
    moved = any(sample.is_numeric(name) or not sample.is_prose(name) for name in numbered)
    return () if moved else tuple(found)


def find_text_column(source: str, names: Sequence[str], rows: Sequence[Fields]) -> str:
    return _find_text(_Sample(source, names, rows), list(names))


def find_roles(
    source: str,
    file_stem: str,
    names: Sequence[str],
    rows: Sequence[Fields],
    options: ReadOptions,
    text_only: bool,
    tool: Tool | None = None,
) -> Roles:
    sample = _Sample(source, names, rows)
    texts = tuple(str(sample.chosen(column, "--text-column")) for column in options.text_columns)
    labels = [str(sample.chosen(column, "--label-column")) for column in options.label_columns]
    rating = sample.chosen(options.rating_column, "--rating-column")
    of_tool = [name for name in (tool.label_fields if tool else ()) if name in sample.values]
    known = options.known_columns
    texts = texts or _known_text(sample, known)
    if not (labels or options.label_from_filename or text_only):
        labels = sample.present(columns.label for columns in known)
        if any(name in texts or (name.isdecimal() and not texts) for name in labels):
            labels = []
    group = sample.chosen(options.group_column, "--group-column")
    date = sample.chosen(options.date_column, "--date-column")
    kept = dict.fromkeys(str(sample.chosen(c, "--keep-column")) for c in options.keep_columns)
    aside = {group, date, *kept}
    others = [name for name in sample.values if name not in (*labels, rating, *of_tool, *aside)]
    found = Roles(
        texts or (_find_text(sample, others),),
        tool=tool,
        is_text_named=bool(texts),
        group=group,
        date=date,
        kept=tuple(kept),
        rating_scale=options.rating_scales.get(""),
    )
    if text_only:
        return found
    if both := {*found.texts} & {*labels, rating}:
        raise sample.refusal(
            f"cannot use column {min(both)} both as the text and to label it", "Choose another"
        )
    if of_tool and not (labels or options.label_from_filename):
        labels = [sample.named(LABEL_NAMES, of_tool) or of_tool[0]]
        if len(of_tool) > 1 and not sample.named(LABEL_NAMES, of_tool):
            raise sample.refusal(
                f"has several kinds of label ({', '.join(of_tool)})", "Choose with --label-column"
            )

    free = [n for n, values in sample.values.items() if n not in (*found.texts, rating) and values]
    rating = rating or sample.named(
        RATING_NAMES, [name for name in free if sample.is_numeric(name)]
    )
    free = [name for name in free if name not in aside]
    of_sets = sample.named(LABEL_SET_NAMES, free)
    flags = labels or [n for n in free if n in names and sample.is_flag(n) and not is_identifier(n)]
    has_flags = len(flags) > 1 and bool(labels or not (of_sets or sample.named(LABEL_NAMES, free)))
    if options.multi_label and not options.label_from_filename:
        if has_flags:
            note = f"Taking the columns {', '.join(flags)} as labels of 0 or 1."
            found = replace(found, flags=(*flags,), blank_flag_is_zero=sample.omits_zeros(flags))
            return replace(found, rating=rating, notes=(note,), multi_label=True)
        labels = labels or ([of_sets] if of_sets else [])

    roles = _with_label(
        sample,
        file_stem,
        replace(found, label=labels[-1] if labels else None, rating=rating),
        free,
        options,
    )
    values = sample.values.get(roles.label or of_sets or "", [])
    if not options.multi_label:
        if has_flags or look_like_sets(values):
            return replace(roles, notes=(*roles.notes, MULTI_LABEL_HINT))
        return roles
    if not (roles.label or roles.fixed_label):
        raise sample.refusal(
            "has no column that clearly holds labels", "Choose with --label-column"
        )
    if width := 0 if options.label_separator else vector_width(values):
        note = f"Reading vectors of 0 and 1 as the labels 0 to {width - 1}, by position."
        return replace(roles, notes=(*roles.notes, note), multi_label=True, vector_width=width)
    marks = (own.label_separator for own in known if own.label == (roles.label,))
    used = (mark for mark in marks if mark and any(mark in str(value) for value in values))
    separator = options.label_separator or next(used, None) or find_separator(values)
    note = f"Splitting labels at {separator!r}. --label-separator names another mark."
    notes = (note,) if separator and not options.label_separator else ()
    return replace(roles, notes=roles.notes + notes, multi_label=True, separator=separator)


def _with_label(
    sample: _Sample, file_stem: str, roles: Roles, free: list[str], options: ReadOptions
) -> Roles:
    text, label = roles.texts[-1], roles.label
    is_amazon = text == "reviewText" or (text == "text" and "parent_asin" in sample.names)
    flat = [name for name in free if name in sample.names]
    if not options.label_from_filename and not label:
        short = [name for name in (flat if is_amazon else free) if sample.length(name) < 80]
        label = sample.named(LABEL_NAMES, short)
        others = [name for name in flat if name != roles.rating and sample.is_categorical(name)]
        if label and others and sample.is_sparse(label) and not is_amazon:
            raise sample.refusal(
                f"has little in {label}, and {', '.join(others)} could be the label instead",
                "Choose with --label-column",
            )
    if label is None and (options.label_from_filename or is_amazon):
        category = _AMAZON_FILE.fullmatch(file_stem)
        return replace(roles, fixed_label=category[1] if category and is_amazon else file_stem)
    if label is not None or roles.rating is not None:
        return replace(roles, label=label)
    return _guess_label(sample, flat, roles)
