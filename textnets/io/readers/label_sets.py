"""A text's several labels, in the forms that people store them."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

# A label is likelier to hold a later one. doccano's # joins two words, unlike that of C# or #tag.
SEPARATORS = {"|": r"\|", ";": ";", ",": ",", "#": r"\S#\w"}
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


def is_missing(value: Any) -> bool:
    return str(value).strip().lower() in ("", "none", "null", "nan", "na")


def flag_of(value: Any) -> bool | None:
    """None for what is neither 0 nor 1."""
    return _FLAGS.get(re.sub(r"\.0*$", "", str(value).strip().lower()))


def flag_vector(value: Any) -> list[bool | None]:
    """From a list, or from one that Python, NumPy or a person wrote into a cell."""
    is_list = isinstance(value, list | tuple)
    return list(map(flag_of, value if is_list else re.split(r"[\s,;|]+", str(value).strip("[ ]"))))


def vector_width(values: Sequence[Any]) -> int:
    """The length of the vectors of 0 and 1 that nearly all values are, or 0 if they are not."""
    widths = Counter(len(flags) for flags in map(flag_vector, values) if None not in flags)
    width = max(widths, key=widths.__getitem__, default=0)
    return width if width > 1 and widths[width] > 0.8 * len(values) else 0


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
    """Of the marks that occur, the one that leaves most parts which are also a whole cell."""
    cells = {v.strip() for v in values if isinstance(v, str) and as_list(v) is None}

    def whole_parts(mark: str) -> int:
        return sum(x.strip() in cells for cell in cells if mark in cell for x in cell.split(mark))

    marks = [mark for mark, pattern in SEPARATORS.items() if re.search(pattern, "\n".join(cells))]
    return max(marks, key=whole_parts, default=None)


def split_labels(value: Any, separator: str | None) -> Sequence[Any]:
    """Without a separator, the file's first rows had none, and any of them may come later."""
    if (listed := as_list(value)) is not None:
        return listed
    if not isinstance(value, str):
        return [value]
    return value.split(separator or find_separator([value]) or "|")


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
