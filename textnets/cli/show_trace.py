"""For a person: texts that are coloured by a unit's value."""

import math
from collections.abc import Iterator

from textnets.cli.printing import cell_text, print_table
from textnets.records import Json

ABOVE, BELOW = (70, 150, 255), (255, 140, 40)  # Colour-blind readers tell these apart.
MOST_PARTS = 12


def _style(share: float) -> str:
    red, green, blue = (
        round(255 + (part - 255) * min(abs(share), 1)) for part in (ABOVE if share > 0 else BELOW)
    )
    return f"black on rgb({red},{green},{blue})"


def _rows(spans: list[Json]) -> Iterator[list[str]]:
    """Without colour, the text is cut into a few parts, each with the value at its end."""
    size = max(math.ceil(len(spans) / MOST_PARTS), 1)
    for start in range(0, len(spans), size):
        part = spans[start : start + size]
        yield [f"{part[-1]['value']:+.2f}", "".join(span["text"] for span in part).strip()]


def traced(result: Json) -> None:
    from rich.console import Console
    from rich.text import Text

    console, sides = Console(), list(map(cell_text, result["classes"]))
    taught = ", which was taught" if result["verdict"] == "supervised" else ""
    print(f"Unit {result['unit']} of the site {result['site']}{taught}.", end=" ")
    print(f"Above 0 (blue) is {sides[1]}, and below 0 (orange) is {sides[0]}.\n" if sides else "\n")
    if "page" in result:
        return print(f"The page is {cell_text(result['page'])}")
    for spans in result["traces"]:
        if console.color_system and not console.no_color:
            pieces = ((cell_text(x["text"]), _style(x["value"] / result["scale"])) for x in spans)
            console.print(Text.assemble(*pieces), end="\n\n")
        else:
            print_table([], _rows(spans))
    return None
