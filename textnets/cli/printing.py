"""Tables and lists of facts on a terminal, in which users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from textnets.errors import printable

MOST_ROWS = 24


def cell_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return (
            ", ".join(f"{cell_text(key)}: {cell_text(item)}" for key, item in value.items())
            or "none"
        )
    if isinstance(value, list):
        return ", ".join(map(cell_text, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else printable(str(value))


def shortened(text: Any, length: int = 60) -> str:
    line = " ".join(cell_text(text).split())
    return line if len(line) <= length else f"{line[: length - 1]}…"


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], limit: int | None = MOST_ROWS
) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    listed = list(rows)
    columns = (Column(Text(cell_text(name)), overflow="fold") for name in header)
    table = Table(*columns, box=None, show_header=bool(header), pad_edge=False)
    for row in listed[:limit]:
        table.add_row(*map(cell_text, row))
    width = None if Console().is_terminal else 400  # a log has no edge to wrap at
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)
    if limit and len(listed) > limit:
        print(f"… and {len(listed) - limit:,} more; --json has them all.")
    print()


def print_facts(facts: Mapping[str, Any]) -> None:
    shown = {
        cell_text(name).replace("_", " "): cell_text(value)
        for name, value in facts.items()
        if value not in (None, [])
    }
    width = max(map(len, shown))
    print(*(f"{name:{width}}  {value}" for name, value in shown.items()), "", sep="\n")


def print_next(*commands: str) -> None:
    print("Next:", *(f"  textnets {printable(command)}" for command in commands), sep="\n")
