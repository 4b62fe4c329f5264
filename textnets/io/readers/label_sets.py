"""A text's several labels, in the forms that people store them."""

import ast
import re
from collections.abc import Iterable, Sequence
from typing import Any

SEPARATORS = "|;,"  # a label is likelier to hold a later one
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False, "": False, "none": False}


def flag_of(value: Any) -> bool | None:
    """None for what is neither 0 nor 1."""
    return _FLAGS.get(str(value).strip().lower())


def as_list(value: Any) -> Sequence[Any] | None:
    """A list, also one that JSON or pandas wrote into a cell. None for any other value."""
    if isinstance(value, str) and len(value) < 10_000 and re.fullmatch(r"(?s)\s*\[.*\]\s*", value):
        try:  # NumPy leaves out the commas, and Python would then join the strings
            value = ast.literal_eval(re.sub(r"(?<=[^,\[\s]')\s+(?=')", ",", value.strip()))
        except (ValueError, SyntaxError, TypeError):
            return value.strip()[1:-1].split(",")
    return value if isinstance(value, list | tuple) else None


def find_separator(values: Iterable[Any]) -> str | None:
    joined = "".join(v for v in values if isinstance(v, str) and as_list(v) is None)
    return next((mark for mark in SEPARATORS if mark in joined), None)


def split_labels(value: Any, separator: str | None) -> Sequence[Any]:
    """Without a separator, the file's first rows had none, and any of them may come later."""
    if (listed := as_list(value)) is not None:
        return listed
    if not isinstance(value, str):
        return [value]
    return value.split(separator or find_separator([value]) or SEPARATORS[0])


def look_like_sets(values: Sequence[Any]) -> bool:
    """Lists, or separated strings whose parts also stand alone."""
    if any(len(as_list(value) or ()) > 1 for value in values):
        return True
    separator, alone = find_separator(values), {str(value).strip() for value in values}
    joined = (value for value in alone if separator and separator in value)
    return any(part.strip() in alone for value in joined for part in value.split(separator))
