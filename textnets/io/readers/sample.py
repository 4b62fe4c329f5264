"""A file's first rows, and what each of their columns looks like."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import Any

from textnets.errors import UserError
from textnets.io.readers.annotations import Fields
from textnets.io.readers.label_sets import flag_of, is_missing
from textnets.io.readers.names import TEXT_NAMES, is_identifier, is_text_name, plain
from textnets.io.readers.ratings import is_no_rating, parse_rating

MOST_DOTS = 3  # in the path of a nested field that is found unaided


def value_at(fields: Fields, path: str | None) -> Any:
    """A field by its name, or else a nested one by a dotted path. None if there is none."""
    if path is None or path in fields:
        return fields.get(path or "")
    value: Any = fields
    for key in path.split("."):
        if isinstance(value, list):
            value = value[int(key)] if key.isdecimal() and int(key) < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _nested_names(fields: Fields, prefix: str = "") -> Iterator[str]:
    for key, value in fields.items():
        if not isinstance(value, dict):
            if prefix:
                yield f"{prefix}{key}"
        elif prefix.count(".") < MOST_DOTS:
            yield from _nested_names(value, f"{prefix}{key}.")


class Sample:
    def __init__(self, source: object, names: Sequence[str], rows: Sequence[Fields]) -> None:
        self.source, self.rows, self.records, self.names = source, len(rows), rows, list(names)
        found = dict.fromkeys(name for row in rows[:100] for name in _nested_names(row))
        self.nested = [name for name in found if name not in names][:200]
        self.values = {name: self._filled(name) for name in (*names, *self.nested)}
        self.length = cache(self._length)
        # A feed made from XML wraps every value, as in {"content": {"label": "..."}}.
        paths = [name.split(".") for name in self.nested]
        of_texts = {path[-1] for path in paths if plain(path[-2]) in TEXT_NAMES}
        self.wrappers = {"value"} | {
            key for key in of_texts - {"text"} if sum(path[-1] == key for path in paths) > 3
        }

    def own_name(self, name: str) -> str:
        """Returns the part of a nested field's path that says what the field is."""
        if name not in self.nested:
            return name
        *_, parent, key = name.split(".")
        return parent if key in self.wrappers and not is_identifier(key) else key

    def _filled(self, name: str) -> list[Any]:
        values = (value_at(row, name) for row in self.records)
        return [x for x in values if (x.strip() if isinstance(x, str) else x is not None)]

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
        alike = [name for name in names if plain(name) == plain(wanted)]
        if wanted in names or alike:
            return wanted if wanted in names else alike[0]
        if wanted.isdecimal() and int(wanted) < len(names):
            return names[int(wanted)]
        if values := self._filled(wanted):
            self.values[wanted] = values
            return wanted
        raise self.refusal(
            f"has no column {wanted}", f"Give {option} one of these names or numbers"
        )

    def is_sparse(self, name: str) -> bool:
        return len(self.values[name]) < self.rows / 2

    def named(self, known: Sequence[str], among: Sequence[str]) -> str | None:
        """A nested or mostly empty one only for want of another."""
        found = [name for usual in known for name in among if plain(self.own_name(name)) == usual]
        return min(found, key=lambda n: (self.is_sparse(n), n in self.nested), default=None)

    def texts(self, name: str) -> list[str]:
        return [value for value in self.values[name][:500] if isinstance(value, str)]

    def is_wordy(self, name: str) -> bool:
        texts = self.texts(name)
        return sum(text.count(" ") > 1 or not text.isascii() for text in texts) > len(texts) / 2

    def is_prose(self, name: str) -> bool:
        return not self.is_sparse(name) and (is_text_name(name) or self.is_wordy(name))

    def repeats(self, name: str) -> bool:
        """Returns whether a few values fill the column, as with products and stock replies."""
        return len(set(self.texts(name))) < len(self.texts(name)) / 2

    def stands_alone(self, name: str, others: Sequence[str]) -> bool:
        """Returns whether some rows have this column filled, and all of `others` blank."""

        def is_filled(row: Fields, column: str) -> bool:
            return not is_missing(value_at(row, column))

        return any(
            is_filled(row, name) and not any(is_filled(row, other) for other in others)
            for row in self.records
        )

    def _length(self, name: str) -> float:
        """The mean length of a column's texts."""
        texts = [
            len(v) for v in self.values[name] if isinstance(v, str) and parse_rating(v) is None
        ]
        return sum(texts) / max(self.rows, 1)

    def is_numeric(self, name: str) -> bool:
        values = [value for value in self.values[name] if not is_no_rating(value)]
        return not values or fmean(parse_rating(value) is not None for value in values) >= 0.5

    def is_flag(self, name: str) -> bool:
        """A few odd cells are faults, but many kinds of them make it a count or a text."""
        values = [value for value in self.values[name] if not is_missing(value)]
        odd = [str(value) for value in values if flag_of(value) is None]
        return len(odd) <= len(values) / 4 and len(set(odd)) <= 2

    def omits_zeros(self, flags: Sequence[str]) -> bool:
        """Whether labelled rows have more blank flags than zeros."""
        rows = ([value_at(row, name) for name in flags] for row in self.records)
        cells = [cell for row in rows if not all(map(is_missing, row)) for cell in row]
        return sum(map(is_missing, cells)) > sum(flag_of(cell) is False for cell in cells)

    def present(self, known: Iterable[Sequence[str]]) -> list[str]:
        """The first of a model's sets of columns that is here, as far as it is."""
        by_name = {plain(name): name for name in self.values}
        found = ([by_name[plain(n)] for n in names if plain(n) in by_name] for names in known)
        return max(found, key=len, default=[])

    def is_categorical(self, name: str) -> bool:
        values = self.values[name]
        if len(values) <= self.rows / 2 or self.length(name) > 40 or is_identifier(name):
            return False
        if not all(isinstance(value, str | int | float) for value in values):
            return False
        return len(set(values)) <= max(len(values) / 2, 2)
