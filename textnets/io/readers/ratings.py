"""Ratings as people write them."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple

from textnets.io.readers.label_sets import flag_of, is_missing

MOST_CHARS, MOST_WORDS = 60, 6
USUAL_TOPS = (4, 5, 6, 7, 10, 20, 100)
_RATING = re.compile(
    r"([-+]?\d{1,9}(?:[.,]\d+)?(?:e[-+]?0?\d)?)(?:\s*/\s*(\d+)|(?: out of (\d+))? stars?)?", re.I
)
_NUMBER = re.compile(r"((?<![\w-])-\d{1,3}(?:[.,]\d+)?|\d+(?:[.,]\d+)?)")
# "PG-13" is an age limit, "4-May" is what a spreadsheet makes of 4/5, and "#DIV/0!" its error.
_NOT_A_RATING = re.compile(r"[A-Za-z]-\d|\d-[A-Za-z]{3}$|\d\+|^#|^Err:")
_GLYPHS = re.compile(r"([★⭐🌟✭*●]*)(½?)([☆✩○]*)")
_THUMBS = {
    **dict.fromkeys(("recommended", "up", "thumbs up", "like", "liked", "positive", "👍"), True),
    **dict.fromkeys(
        ("not recommended", "down", "thumbs down", "dislike", "disliked", "negative", "👎"), False
    ),
}


class Written(NamedTuple):
    number: float
    top: float | None = None  # of the scale, if the cell states it


def is_no_rating(value: Any) -> bool:
    return is_missing(value) or str(value).strip().lower() in ("-", "n/a")


def parse_rating(value: Any) -> float | None:
    """Reads only what cannot be anything but a number or a rating."""
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e9 and math.isfinite(value) else None
    text = str(value).strip()
    found = _plain_rating(text) if len(text) < MOST_CHARS else None
    return found.number if found else None


@lru_cache(maxsize=256)
def _plain_rating(text: str) -> Written | None:
    normal = unicodedata.normalize("NFKC", text).replace("\u2212", "-")  # full-width digits too
    if not (match := _RATING.fullmatch(normal)):
        return None
    return Written(float(match[1].replace(",", ".")), float(match[2] or match[3] or 0) or None)


def glyph_rating(text: str) -> Written | None:
    glyphs = re.sub(r"[\s\ufe0f]", "", text)
    if not glyphs or not (match := _GLYPHS.fullmatch(glyphs)):
        return None
    return Written(len(match[1]) + len(match[2]) / 2, len(glyphs) if match[3] else None)


@lru_cache(maxsize=1024)
def _worded_rating(text: str) -> Written | None:
    """Reads one number among words of any language, or two of which one is the top."""
    if found := _plain_rating(text) or glyph_rating(text):
        return found
    text = unicodedata.normalize("NFKC", text.replace("½", ".5"))
    parts = _NUMBER.split(text)
    numbers = [float(part.replace(",", ".")) for part in parts[1::2]]
    if _NOT_A_RATING.search(text) or any(abs(number) > 100 for number in numbers):
        return None
    if len(numbers) == 1 and len(text.split()) <= MOST_WORDS:
        return Written(numbers[0], 100 if parts[2].lstrip().startswith("%") else None)
    if len(numbers) != 2 or not re.search(r"/|[^\W\d]", parts[2]):
        return None
    first, second = numbers
    if first <= second and second in USUAL_TOPS:
        return Written(first, second)
    return Written(second, first) if first in (5, 10) and second < first else None  # 5つ星のうち4.0


def written_rating(value: Any) -> Written | None:
    """Reads a cell that is expected to hold a rating."""
    if isinstance(value, int | float):
        number = parse_rating(value)
        return None if number is None else Written(number)
    if value is None or isinstance(value, dict | list):
        return None
    text = str(value).strip()
    return _worded_rating(text) if len(text) < MOST_CHARS else None


def rating_or_thumb(value: Any) -> Written | None:
    """Also reads a yes or a thumb up as 1, and a no or a thumb down as 0."""
    if (found := written_rating(value)) or value is None:
        return found
    is_up = _THUMBS.get(str(value).strip().casefold().replace("_", " "), flag_of(value))
    return None if is_up is None else Written(float(is_up))
