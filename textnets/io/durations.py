"""Lengths of time, as people type and read them."""

import re

from textnets.errors import UserError

Duration = str | float  # such as "15m" or "1h30m", or seconds
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|r|ay)?s? *"


def seconds_of(duration: Duration | None) -> float | None:
    if duration is None:
        return None
    text = duration.strip().lower() if isinstance(duration, str) else f"{duration:f}s"
    is_valid = re.fullmatch(f"({_PART})+", text) and "ms" not in text
    if is_valid and (total := sum(float(x) * _SECONDS[u] for x, u in re.findall(_PART, text))):
        return total
    raise UserError(
        f"--time cannot be {duration}. Give a length with its unit, such as 90s, 15m or 1h30m."
    )


def spoken(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
