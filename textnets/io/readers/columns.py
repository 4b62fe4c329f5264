"""Which column is the text, which the label and which the rating."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import fmean
from typing import TYPE_CHECKING, Any

from textnets.errors import UserError
from textnets.io.readers.label_sets import find_separator, flag_of, look_like_sets
from textnets.io.readers.options import ReadOptions

if TYPE_CHECKING:
    from textnets.io.readers.sources import Source

# In order of preference, lower case, without spaces or underscores.
TEXT_NAMES = (
    *("reviewtext", "reviewbody", "text", "verifiedreviews", "review", "reviews", "sentence"),
    *("content", "body", "comment", "comments", "commenttext", "message", "tweet", "document"),
)
WEAK_TEXT_NAMES = ["title", "headline", "description", "question", "summary"]
LABEL_NAMES = (
    *("label", "labels", "class", "category", "productcategory", "sentiment", "polarity"),
    *("tag", "topic", "target", "intent", "feedback"),
)
LABEL_SET_NAMES = ("textlabels", "labels", "tags", "topics", "categories", "classes")
MULTI_LABEL_HINT = "Texts seem to have several labels each. To learn them all, add --multi-label."
RATING_NAMES = ["overall", "rating", "starrating", "stars", "score"]
NO_RATING = ("", "na", "n/a", "nan", "null", "none")
_RATING = re.compile(
    r"([-+]?\d{1,9}(?:[.,]\d+)?(?:e[-+]?0?\d)?)(?:\s*/\s*\d+|(?: out of \d+)? stars?)?", re.I
)
_IDENTIFIER = re.compile(r"(?i)(.*[ _])?(id|index|date|time)|unnamed_\d+")
_AMAZON_FILE = re.compile(r"(?:reviews_)?(.+?)(?:_(?:5|10))?")


@dataclass(frozen=True)
class Roles:
    text: str
    label: str | None = None
    rating: str | None = None
    fixed_label: str | None = None  # from the file's name
    notes: tuple[str, ...] = ()
    multi_label: bool = False
    separator: str | None = None  # between the labels in one cell
    flags: tuple[str, ...] = ()  # columns of 0 or 1, each named after its label


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


_KNOWN = {*TEXT_NAMES, *WEAK_TEXT_NAMES, *LABEL_NAMES, *RATING_NAMES, "id"}


def is_known_name(name: str) -> bool:
    return _plain(name) in _KNOWN


def is_text_name(name: str) -> bool:
    return _plain(name) in (*TEXT_NAMES, *WEAK_TEXT_NAMES)


def parse_rating(value: Any) -> float | None:
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e9 and math.isfinite(value) else None
    text = str(value).strip()
    return _parse_spelt_rating(text) if len(text) < 40 else None


@lru_cache(maxsize=256)
def _parse_spelt_rating(text: str) -> float | None:
    match = _RATING.fullmatch(unicodedata.normalize("NFKC", text))  # full-width digits too
    return float(match[1].replace(",", ".")) if match else None


class _Sample:
    def __init__(
        self, source: object, names: Sequence[str], rows: Sequence[dict[str, Any]]
    ) -> None:
        self.source, self.rows = source, len(rows)
        self.values = {
            name: [row[name] for row in rows if row.get(name) not in (None, "")] for name in names
        }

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
        alike = [name for name in names if _plain(name) == _plain(wanted)]
        if wanted in names or alike:
            return wanted if wanted in names else alike[0]
        if wanted.isdecimal() and int(wanted) < len(names):
            return names[int(wanted)]
        raise self.refusal(
            f"has no column {wanted}", f"Give {option} one of these names or numbers"
        )

    def named(self, known: Sequence[str], among: Sequence[str]) -> str | None:
        return next((name for usual in known for name in among if _plain(name) == usual), None)

    def length(self, name: str) -> float:
        """The mean length of a column's texts."""
        texts = [
            len(v) for v in self.values[name] if isinstance(v, str) and parse_rating(v) is None
        ]
        return sum(texts) / max(self.rows, 1)

    def is_numeric(self, name: str) -> bool:
        values = [value for value in self.values[name] if str(value).lower() not in NO_RATING]
        return not values or fmean(parse_rating(value) is not None for value in values) >= 0.5

    def is_flag(self, name: str) -> bool:
        return all(flag_of(value) is not None for value in self.values[name])

    def is_categorical(self, name: str) -> bool:
        values = self.values[name]
        if len(values) <= self.rows / 2 or self.length(name) > 40 or _IDENTIFIER.fullmatch(name):
            return False
        if not all(isinstance(value, str | int | float) for value in values):
            return False
        return len(set(values)) <= max(len(values) / 2, 2)


def _find_text(sample: _Sample, free: list[str]) -> str:
    names = sample.values.keys()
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
    if name := sample.named(TEXT_NAMES, wordy) or sample.named(["text"], free):
        return name
    unclaimed = [
        name for name in by_length if _plain(name) not in LABEL_NAMES or sample.length(name) > 20
    ]
    first, second = [*map(sample.length, unclaimed), 0, 0][:2]
    if len(free) == 1 or first > 2 * second:
        return (unclaimed or free)[0]
    raise sample.refusal("has no column that is clearly the text", "Choose with --text-column")


def _guess_label(sample: _Sample, free: list[str], text: str, named_columns: bool) -> Roles:
    candidates = [name for name in free if sample.is_categorical(name)]
    if len(candidates) == 1:
        return Roles(text, candidates[0], notes=(f"Taking column {candidates[0]} as the label.",))
    if candidates and not named_columns:
        raise sample.refusal(
            f"has several columns that could be the label ({', '.join(candidates)})",
            "Choose with --label-column",
        )
    note = f"Reading no label. To use one of {', '.join(candidates or free)}, pass --label-column."
    return Roles(text, notes=(note,) if free else ())


def find_text_column(source: str, names: Sequence[str], rows: Sequence[dict[str, Any]]) -> str:
    return _find_text(_Sample(source, names, rows), list(names))


def find_roles(
    source: "Source",
    names: Sequence[str],
    rows: Sequence[dict[str, Any]],
    options: ReadOptions,
    text_only: bool,
) -> Roles:
    sample = _Sample(source, names, rows)
    text = sample.chosen(options.text_column, "--text-column")
    labels = [str(sample.chosen(column, "--label-column")) for column in options.label_columns]
    rating = sample.chosen(options.rating_column, "--rating-column")
    text = text or _find_text(sample, [name for name in names if name not in (*labels, rating)])
    if text_only:
        return Roles(text)
    if text in (*labels, rating):
        raise sample.refusal(
            f"cannot use column {text} both as the text and to label it", "Choose another"
        )

    free = [name for name in names if name not in (text, rating) and sample.values[name]]
    rating = rating or sample.named(
        RATING_NAMES, [name for name in free if sample.is_numeric(name)]
    )
    of_sets = sample.named(LABEL_SET_NAMES, free)
    flags = labels or [n for n in free if sample.is_flag(n) and not _IDENTIFIER.fullmatch(n)]
    has_flags = len(flags) > 1 and bool(labels or not (of_sets or sample.named(LABEL_NAMES, free)))
    if options.multi_label and not options.label_from_filename:
        if has_flags:
            note = f"Taking the columns {', '.join(flags)} as labels of 0 or 1."
            return Roles(text, None, rating, None, (note,), multi_label=True, flags=tuple(flags))
        labels = labels or ([of_sets] if of_sets else [])

    roles = _with_label(
        sample, source.stem, Roles(text, labels[-1] if labels else None, rating), free, options
    )
    values = sample.values.get(roles.label or of_sets or "", [])
    if not options.multi_label:
        is_hinted = has_flags or look_like_sets(values)
        return replace(roles, notes=roles.notes + (MULTI_LABEL_HINT,) * is_hinted)
    if not (roles.label or roles.fixed_label):
        raise sample.refusal(
            "has no column that clearly holds labels", "Choose with --label-column"
        )
    separator = options.label_separator or find_separator(values)
    note = f"Splitting labels at {separator!r}. --label-separator names another mark."
    notes = (note,) if separator and not options.label_separator else ()
    return replace(roles, notes=roles.notes + notes, multi_label=True, separator=separator)


def _with_label(
    sample: _Sample, file_stem: str, roles: Roles, free: list[str], options: ReadOptions
) -> Roles:
    text, label, rating, names = roles.text, roles.label, roles.rating, list(sample.values)
    is_amazon = text == "reviewText" or (text == "text" and "parent_asin" in names)
    if not options.label_from_filename:
        label = label or sample.named(LABEL_NAMES, [n for n in free if sample.length(n) < 80])
    if label is None and (options.label_from_filename or is_amazon):
        category = _AMAZON_FILE.fullmatch(file_stem)
        from_name = category[1] if category and is_amazon else file_stem
        return Roles(text, None, rating, from_name)
    if label is not None or rating is not None:
        return Roles(text, label, rating)
    return _guess_label(sample, free, text, named_columns=names[0] != "0")
