"""A text's several labels, in the forms that people store them."""

import ast
import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

logger = logging.getLogger(__name__)

SEPARATORS = "|;,"  # a label is likelier to hold a later one
_FLAGS = {"1": True, "1.0": True, "true": True, "yes": True}
_FLAGS |= {"0": False, "0.0": False, "false": False, "no": False, "": False, "none": False}


def flag_of(value: Any) -> bool | None:
    """None for what is neither 0 nor 1."""
    return _FLAGS.get(str(value).strip().lower())


def as_list(value: Any) -> Sequence[Any] | None:
    """A list, also one that JSON or pandas wrote into a cell. None for any other value."""
    if isinstance(value, dict):
        if all(isinstance(score, int | float) for score in value.values()):  # spaCy's `cats`
            return [label for label, score in value.items() if score >= 0.5]
        value = value.get("choices")  # Label Studio's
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


def one_label_or_list(value: Any) -> Any:
    """A list of one is that one. A label in brackets, without quotes, is not a list."""
    if isinstance(value, str) and not value.startswith(("['", '["', "[]")):
        return value
    listed = as_list(value)
    return value if listed is None else listed if len(listed) > 1 else next(iter(listed), None)


def _look(label: str) -> str | float:
    visible = (c for c in unicodedata.normalize("NFKC", label) if unicodedata.category(c) != "Cf")
    text = " ".join("".join(visible).replace("\ufe0f", "").casefold().split()).rstrip(".")
    return float(text) if re.fullmatch(r"[-+]?\d{1,15}(\.0*)?", text) else text


def warn_of_lookalikes(labels: Iterable[str]) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        spellings[_look(label)].append(label)
    for alike in (labels for labels in spellings.values() if len(labels) > 1):
        shown = repr if len({label.casefold() for label in alike}) == 1 else ascii
        logger.warning(
            "The labels %s differ only by case, Unicode form, invisible characters, a full stop or "
            "how a number is written, and stay apart. If they are one, spell them alike.",
            " and ".join(map(shown, alike)),
        )
