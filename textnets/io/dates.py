"""Dates as people and programs write them. No reading depends on today's date."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from textnets.errors import UserError

DATE_ORDERS = ("dmy", "mdy", "ymd")
MOST_CHARS = 200
_UNIX_EPOCH, _EXCEL_EPOCH = datetime(1970, 1, 1), datetime(1899, 12, 30)
_NUMBER = re.compile(r"\d{4,19}(\.\d+)?")
_YEAR = re.compile(r"(?<!\d)(1[89]|2[01])\d\d(?!\d)")
_YEAR_FIRST = re.compile(r"(?<!\d)(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)(?![\d:])[日일.]?")
_ORDER_OPEN = re.compile(r"(?<![\d:./-])(\d\d?)([-/. ]) ?(\d\d?)(?:\2|, ) ?(\d{4}|\d\d)(?![\d:])")
_CLOCK = re.compile(
    r"(?i)\d\d?:\d\d[\d:.]*( ?[ap]\.?m\b\.?)?( ?(?-i:[A-Z]{1,4})\b)?( ?[-+][\d:]+)?"
)
_AFTERNOON = re.compile("下午|午後|오후")


class AmbiguousDateError(ValueError):
    """The text is one date if its day comes first, and another if its month does."""


def _in_utc(date: datetime) -> datetime:
    return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date


def _of_number(text: str) -> datetime | None:
    digits, number = len(text.partition(".")[0]), float(text)
    if compact := {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}.get(digits):
        is_plausible = number.is_integer() and _YEAR.match(text[:4])
        return datetime.strptime(text[:digits], compact) if is_plausible else None
    if 20_000 < number < 70_000:  # A spreadsheet counts days.
        return _EXCEL_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / per_second < 5 * 10**9:
            return _UNIX_EPOCH + timedelta(seconds=number / per_second)
    return None


def _known_offset(zone: str | None, offset: int | None) -> int | None:
    if zone and offset is None:
        raise ValueError("dateutil knows few zones by name, so dateparser takes over")
    return offset


def _in_english(text: str) -> datetime | None:
    """Reads with dateutil, which is many times faster than dateparser."""
    from dateutil.parser import parse

    # A year or a month that the text lacks would come from the default, so two are tried.
    with suppress(ValueError, OverflowError):
        date = parse(text, default=datetime(2000, 1, 1), tzinfos=_known_offset)
        if date.year != 2000 and date.month != 1:
            return date
        return (
            date
            if date == parse(text, default=datetime(2004, 3, 1), tzinfos=_known_offset)
            else None
        )
    return None


@lru_cache(maxsize=2**14)
def _in_any_language(text: str, needs_day: bool) -> datetime | None:
    import dateparser

    settings: Any = {
        "PARSERS": ["absolute-time"],
        "REQUIRE_PARTS": ["year", "month", "day"] if needs_day else ["year", "month"],
        "PREFER_DAY_OF_MONTH": "first",
        "RELATIVE_BASE": datetime(2000, 1, 1),
    }
    return dateparser.parse(text, settings=settings)


def _of_words(text: str) -> datetime | None:
    """Reads a date that names its month, also inside a phrase such as "Reviewed on ..."."""
    if date := _in_english(text):
        return date
    if not (year := _YEAR.search(text)):
        return None
    words = text.split()
    numbers = [at for at, word in enumerate(words) if any(map(str.isdigit, word))]
    clock = _CLOCK.search(text)
    end = len(text[: clock.end()].split()) if clock else 0
    starts = dict.fromkeys((numbers[0], max(numbers[0] - 1, 0)))  # The month may come first.
    phrases = [" ".join(words[start : max(end, numbers[-1] + 1)]) for start in starts]
    has_day = len(re.findall(r"\d+", _CLOCK.sub("", text))) > 1
    for phrase in (p for p in phrases if re.search(r"[^\W\d]", _CLOCK.sub("", p))):
        date = _in_any_language(phrase, has_day)
        if date and date.year == int(year[0]):
            return date
    return None


def _days(match: re.Match[str], orders: Iterable[str]) -> dict[str, datetime]:
    """Returns the day that three numbers mean in each order in which they are one."""
    days = {}
    for order in orders:
        part = dict(zip(order, map(int, match.group(1, 3, 4)), strict=True))
        century = 0 if part["y"] > 99 else 1900 if part["y"] > 68 else 2000
        with suppress(ValueError):
            days[order] = datetime(century + part["y"], part["m"], part["d"])
    return days


def _at_its_time(day: datetime, text: str) -> datetime | None:
    if not (clock := _CLOCK.search(text)):
        return day
    written = f"{day:%Y-%m-%d} {clock[0]}{' PM' if _AFTERNOON.search(text) else ''}"
    with suppress(ValueError):
        return datetime.fromisoformat(written)
    return _in_english(written) or _in_any_language(written, True) or day


@lru_cache(maxsize=2**14)
def _of_text(text: str, order: str | None) -> datetime | None:
    if _NUMBER.fullmatch(text):
        return _of_number(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    # dateutil would read GMT+1 as an hour behind, as POSIX does.
    text = re.sub(r"(GMT|UTC)(?=[-+]\d)", "", unicodedata.normalize("NFKC", text))
    text = re.sub(r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$", r"\1-\2-1", text)
    if match := _YEAR_FIRST.search(text):
        return _at_its_time(datetime(int(match[1]), int(match[2]), int(match[3])), text)
    if match := _ORDER_OPEN.search(text):
        days = set(_days(match, [order] if order else DATE_ORDERS[:2]).values())
        if len(days) > 1:
            raise AmbiguousDateError(text)
        return _at_its_time(days.pop(), text) if days else None
    return _of_words(text)


def read_date(value: Any, order: str | None = None) -> datetime | None:
    """Returns None for what is no date. Without an `order`, 03/04/2020 is ambiguous."""
    text = "" if value is None else str(value).strip()
    try:
        date = _of_text(text, order) if 0 < len(text) <= MOST_CHARS else None
        return _in_utc(date) if date and date.year > 1 else None  # Programs write year 1 for none.
    except AmbiguousDateError:
        raise
    except (ValueError, OverflowError):
        return None


def has_open_order(value: Any) -> bool:
    """Returns whether a date is three numbers that do not start with a whole year."""
    return bool(_open_order(value))


def _open_order(value: Any) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", str(value)[:MOST_CHARS])
    return None if _YEAR_FIRST.search(text) else _ORDER_OPEN.search(text)


def ambiguous_date(where: str, value: Any) -> UserError:
    return UserError(
        f"{where} has the date {str(value)!r}, and its other dates do not settle which number is "
        "the day and which the month. Add --date-order dmy, --date-order mdy or --date-order ymd."
    )


def find_date_order(values: Iterable[Any], where: str, enough: int = 5000) -> str | None:
    """Returns the order of a column's dates. It reads on past `enough` only while in doubt."""
    proofs: dict[str, Any] = {}
    doubtful, firsts, lasts = None, set[int](), set[int]()
    for count, value in enumerate(values):
        if proofs and count > enough:
            break
        if not (match := _open_order(value)):
            continue
        days = _days(match, DATE_ORDERS[:2])
        firsts.add(int(match[1]))
        lasts.add(int(match[4]))
        if len(days) == 1:
            proofs.setdefault(next(iter(days)), value)
        elif len(set(days.values())) > 1:
            doubtful = doubtful or value
    if len(proofs) > 1:
        raise UserError(
            f"{where} has the day first in {proofs['dmy']!r}, and the month first in "
            f"{proofs['mdy']!r}. Write its dates in one way, or add --date-order dmy or "
            "--date-order mdy, which leaves rows that do not fit without a date."
        )
    # In 21/03/04 the year may come first. A column has more different days than years.
    if "dmy" in proofs and max(lasts) <= 31 and len(lasts) > len(firsts):
        raise ambiguous_date(where, proofs["dmy"])
    if doubtful and not proofs:
        raise ambiguous_date(where, doubtful)
    return next(iter(proofs), None)


def parse_date(text: str, option: str) -> datetime:
    """Reads the date that a user gave to `option`."""
    remedy = "Write it with the year first, such as 2024-03-31."
    try:
        date = read_date(text)
    except AmbiguousDateError:
        raise UserError(
            f"{option} {text} could have the day or the month first. {remedy}"
        ) from None
    if date is None:
        raise UserError(f"{option} takes a date with its year, not {text!r}. {remedy}")
    return date
