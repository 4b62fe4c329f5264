"""How a parameter of a command, or a field of a group of options, appears in the terminal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Option:
    """Goes inside `Annotated`. A parameter without one exists only in Python."""

    help: str
    typed: Any = None  # the type in the terminal, if it is not the one in Python
    flag: str | None = None  # if it does not follow from the parameter's name
    metavar: str | None = None
    min: float | None = None
    max: float | None = None
    parse: Callable[[Any], Any] | None = None  # from the terminal's value to Python's
    required: bool = False  # in the terminal, although Python has a default


class Argument(Option):
    """An option that is given by its position."""


def column_option(help: str, repeatable: bool = False) -> Option:
    return Option(help, list[str] if repeatable else str, metavar="NAME|INDEX")


def seed_option() -> Option:
    return Option("Seed of the random choices.", min=0, max=2**32 - 1)
