"""Which columns hold what a row's author wrote."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from textnets.errors import UserError
from textnets.io.readers.names import (
    COMPLAINT_WORDS,
    LABEL_NAMES,
    PRAISE_WORDS,
    TEXT_NAMES,
    is_body_name,
    is_identifier,
    is_reply_name,
    is_title_name,
    plain,
    says_review,
    words,
)
from textnets.io.readers.options import ColumnNames
from textnets.io.readers.sample import Sample

Columns = tuple[str, ...]


def is_amazon_edition(sample: Sample, text: str) -> bool:
    return text == "reviewText" or (text == "text" and "parent_asin" in sample.names)


def _is_free_text(sample: Sample, name: str) -> bool:
    """Returns whether a column holds people's own sentences in those rows where it is filled."""
    texts = sample.texts(name)
    is_varied = len(texts) > 2 and not sample.repeats(name) and not is_identifier(name)
    return is_varied and sample.is_wordy(name) and fmean(map(len, texts)) > 10


def _named_text(sample: Sample, free: list[str]) -> str | None:
    # A column called "review" may hold a review's id or its stars.
    wordy = [name for name in free if not sample.values[name] or not sample.is_numeric(name)]
    wordy = [name for name in wordy if not is_reply_name(name)]
    usual = sample.named(TEXT_NAMES, wordy)
    alike = [name for name in wordy if is_body_name(sample.own_name(name)) and sample.texts(name)]
    if usual and not sample.is_sparse(usual):
        return usual
    return max(alike, key=sample.length, default=usual) or sample.named(["text"], free)


def _praise_and_complaints(sample: Sample, free: list[str]) -> list[str]:
    """Returns columns such as "pros" and "cons", if both sides are there."""
    sides = [
        [name for name in free if side & {*words(name)} and not is_reply_name(name)]
        for side in (PRAISE_WORDS, COMPLAINT_WORDS)
    ]
    written = [
        [
            n
            for n in side
            if not sample.values[n]
            or (sample.texts(n) and not sample.is_numeric(n) and not sample.is_flag(n))
        ]
        for side in sides
    ]
    both = [name for name in free if any(name in side for side in written)]
    return both if all(written) and any(map(sample.is_wordy, both)) else []


def _longest_text(sample: Sample, free: list[str]) -> str:
    free = sorted(free, key=sample.length, reverse=True)
    first, second = [*map(sample.length, free), 0, 0][:2]
    prose = [name for name in free if sample.is_prose(name) and not is_identifier(name)]
    if not (first > 2 * second or (len(prose) == 1 and prose == free[:1])):
        raise sample.refusal("has no column that is clearly the text", "Choose with --text-column")
    # A column that is filled less often, but as fully, may be the other half of the text. One
    # that is longer, but repeats, may be a product's description.
    usual_length = 0 if sample.repeats(free[0]) else fmean(map(len, sample.texts(free[0]) or [""]))
    for name in free[1:]:
        is_rival = _is_free_text(sample, name) and not is_reply_name(name)
        if is_rival and fmean(map(len, sample.texts(name))) > usual_length / 2:
            raise sample.refusal(
                f"has text in both {free[0]} and {name}",
                "Choose with --text-column, or repeat it to join them",
            )
    return free[0]


def find_texts(sample: Sample, free: list[str]) -> tuple[Columns, bool]:
    """Returns the columns to join, and whether their names show that they are the text."""
    parents = {name.partition(".")[0] for name in sample.nested}
    free = [name for name in free if name not in parents] or free
    named = _named_text(sample, free)
    if sides := _praise_and_complaints(sample, free):
        has_more = named is not None and _is_free_text(sample, named)
        return tuple(name for name in free if name in sides or (has_more and name == named)), True
    if not named and {"asin", "parent_asin"} & {*sample.values} and "overall" not in sample.values:
        raise sample.refusal(
            "holds product metadata, with no review text",
            "Use the reviews file, or choose a column with --text-column",
        )
    if named and (not sample.is_sparse(named) or (says_review(named) and sample.texts(named))):
        return (named,), True
    unclaimed = [
        name
        for name in free
        if (plain(name) not in LABEL_NAMES and not is_identifier(name)) or sample.length(name) > 20
    ]
    if any(_is_free_text(sample, name) and not is_reply_name(name) for name in unclaimed):
        # A stock reply can be longer than the text that it answers.
        unclaimed = [
            name
            for name in unclaimed
            if not (sample.repeats(name) and is_reply_name(name) and sample.is_wordy(name))
        ]
    if not named:
        return (free[0] if len(free) == 1 else _longest_text(sample, unclaimed),), False
    prose = [n for n in unclaimed if sample.is_prose(n) and not is_identifier(n)]
    if sample.texts(named):
        prose = [name for name in prose if not is_reply_name(name) and not sample.repeats(name)]
    return ((_longest_text(sample, prose),), False) if prose else ((named,), True)


def _is_capitalised(text: str) -> bool:
    return text != text.lower() and not any(w.islower() and len(w) > 4 for w in text.split())


def own_title(sample: Sample, texts: Columns, free: list[str]) -> str | None:
    """Returns the column of titles that the texts' authors wrote. A product's title is not one."""
    body = texts[-1]
    # Published results on Amazon's editions use the body alone.
    if is_amazon_edition(sample, body) or "product_parent" in sample.names:
        free = [name for name in free if name not in ("summary", "title", "review_headline")]

    def place(name: str) -> str:
        return name.rpartition(sample.own_name(name))[0]

    titles = [
        name
        for name in free
        if is_title_name(sample.own_name(name)) and name not in texts and place(name) == place(body)
    ]
    for name in sorted(titles, key=says_review, reverse=True):
        cells = sample.texts(name)
        if not cells or sample.is_numeric(name):
            continue
        are_names = fmean(map(_is_capitalised, cells)) > 0.7
        if says_review(name) or not (sample.repeats(name) or (are_names and says_review(body))):
            return name
    return None


def with_their_body(sample: Sample, present: Sequence[str]) -> Columns:
    """Adds the text's column, where only the title has the name that a model knows."""
    if all(is_title_name(sample.own_name(name)) for name in present):
        with suppress(UserError):
            texts, _ = find_texts(sample, list(sample.values))
            return tuple(dict.fromkeys((*present, *texts)))
    return tuple(present)


def known_texts(sample: Sample, known: Sequence[ColumnNames]) -> Columns:
    """Returns a model's own columns. A mere position is trusted only where it holds prose."""
    found = sample.present(columns.text for columns in known)
    numbered = (name for name in found if name.isdecimal())
    if not found or any(sample.is_numeric(name) or not sample.is_prose(name) for name in numbered):
        return ()
    is_whole = any(len(columns.text) == len(found) for columns in known)
    return tuple(found) if is_whole else with_their_body(sample, found)
