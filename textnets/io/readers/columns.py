"""Which column is the text, which the label and which the rating."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from textnets.io.readers.annotations import Fields, Tool
from textnets.io.readers.label_sets import (
    as_list,
    find_separator,
    look_like_sets,
    vector_width,
)
from textnets.io.readers.names import (
    LABEL_NAMES,
    LABEL_SET_NAMES,
    is_identifier,
    plain,
    rating_rank,
)
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.ratings import is_no_rating, written_rating
from textnets.io.readers.sample import Sample
from textnets.io.readers.scales import RatingRule
from textnets.io.readers.text_columns import find_texts, is_amazon_edition, known_texts, own_title

MULTI_LABEL_HINT = "Texts seem to have several labels each. To learn them all, add --multi-label."
MOST_WORDINGS = 12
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
    is_text_sure: bool = False  # so that many blank texts are no sign of a wrong column
    with_title: tuple[str, ...] = ()  # the texts, if their title were joined to them
    group: str | None = None
    date: str | None = None
    date_order: str | None = None
    kept: tuple[str, ...] = ()
    rating_rule: RatingRule = field(default_factory=RatingRule)


def _find_rating(sample: Sample, free: list[str]) -> str | None:
    """Finds the rating by its column's name, or else by values such as "4 out of 5"."""
    ranked = []
    for name in free:
        rank = rating_rank(sample.own_name(name))
        judged = sample.values[name][: 500 if rank else 50]  # Most columns are plainly no ratings.
        cells = [cell for cell in judged if not is_no_rating(cell)]
        read = [rating for rating in map(written_rating, cells) if rating]
        if rank:
            is_rating = bool(sample.values[name]) and len(read) >= len(cells) / 2
            # A column called "note" may hold short texts with a number in each.
            wordings = {re.sub(r"[\d.,]", "", str(cell)) for cell in cells}
            is_rating &= sample.is_numeric(name) or len(wordings) <= MOST_WORDINGS
        else:
            tops = {rating.top for rating in read} - {None}
            is_rating = tops in ({5}, {10}) and len(read) >= 0.9 * len(cells)
            is_rating &= sample.repeats(name) and plain(name) not in LABEL_NAMES
        if is_rating:
            ranked.append((rank is None, sample.is_sparse(name), name in sample.nested, rank, name))
    return min(ranked, key=lambda entry: entry[:-1])[-1] if ranked else None


def _holds_metadata(sample: Sample, name: str) -> bool:
    objects = [value for value in sample.values[name] if isinstance(value, dict)]
    return sum(as_list(value) is None for value in objects) > len(sample.values[name]) / 2


def _guess_label(sample: Sample, free: list[str], roles: Roles) -> Roles:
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


def find_roles(
    source: str,
    file_stem: str,
    names: Sequence[str],
    rows: Sequence[Fields],
    options: ReadOptions,
    text_only: bool,
    tool: Tool | None = None,
) -> Roles:
    sample = Sample(source, names, rows)
    texts = tuple(str(sample.chosen(column, "--text-column")) for column in options.text_columns)
    labels = [str(sample.chosen(column, "--label-column")) for column in options.label_columns]
    rating = sample.chosen(options.rating_column, "--rating-column")
    of_tool = [name for name in (tool.label_fields if tool else ()) if name in sample.values]
    known = options.known_columns
    texts = texts or known_texts(sample, known)
    if not (labels or options.label_from_filename or text_only):
        labels = sample.present(columns.label for columns in known)
        if any(name in texts or (name.isdecimal() and not texts) for name in labels):
            labels = []
    if not (rating or text_only):
        remembered = sample.present([columns.rating] for columns in known if columns.rating)
        rating = next((x for x in remembered if x not in (*texts, *labels) and texts), None)
    group = sample.chosen(options.group_column, "--group-column")
    date = sample.chosen(options.date_column, "--date-column")
    kept = dict.fromkeys(str(sample.chosen(c, "--keep-column")) for c in options.keep_columns)
    aside = {group, date, *kept}
    others = [name for name in sample.values if name not in (*labels, rating, *of_tool, *aside)]
    unused = [name for name in sample.values if name not in texts]
    guessed_rating = (
        None if rating or len(unused) + len(texts) == 1 else _find_rating(sample, unused)
    )
    is_text_sure, with_title = bool(texts), tuple[str, ...]()
    if not texts:
        others = [name for name in others if name != guessed_rating]
        texts, is_named = find_texts(sample, others)
        # Many people give stars and write nothing.
        is_text_sure = is_named and bool(rating or guessed_rating)
        if title := own_title(sample, texts, others):
            with_title = (title, *texts)
            texts = with_title if sample.stands_alone(title, texts) else texts
    found = Roles(
        texts,
        tool=tool,
        is_text_sure=is_text_sure,
        with_title=with_title,
        group=group,
        date=date,
        kept=tuple(kept),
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
    free = [name for name in free if name not in aside and not _holds_metadata(sample, name)]
    rating = rating or guessed_rating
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
        remedy = "Choose with --label-column" if free else "Leave out --multi-label"
        raise sample.refusal("has no column that clearly holds labels", remedy)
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
    sample: Sample, file_stem: str, roles: Roles, free: list[str], options: ReadOptions
) -> Roles:
    label, is_amazon = roles.label, is_amazon_edition(sample, roles.texts[-1])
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
