"""Ratings as people write them."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

_RATING = re.compile(
    r"([-+]?\d{1,9}(?:[.,]\d+)?(?:e[-+]?0?\d)?)(?:\s*/\s*\d+|(?: out of \d+)? stars?)?", re.I
)


def parse_rating(value: Any) -> float | None:
    if isinstance(value, int | float):
        return float(value) if abs(value) < 1e9 and math.isfinite(value) else None
    text = str(value).strip()
    return _parse_spelt_rating(text) if len(text) < 40 else None


@lru_cache(maxsize=256)
def _parse_spelt_rating(text: str) -> float | None:
    match = _RATING.fullmatch(unicodedata.normalize("NFKC", text))  # full-width digits too
    return float(match[1].replace(",", ".")) if match else None
