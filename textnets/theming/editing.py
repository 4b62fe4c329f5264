"""`themes.yaml`, in which a user renames, merges, drops and adds themes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import yaml

from textnets.config.recipes import read_values
from textnets.errors import UserError, listing
from textnets.io.storage import Location
from textnets.models.themes.encoder import Encoder
from textnets.models.themes.network import NEVER_SURE, Definition, Rule, ThemeFinder
from textnets.models.themes.reader import Clauses, unit_length
from textnets.theming.results import ThemesResult

LEAST_SIMILARITY = 0.55  # to a user's example, which is stricter since no tone helps to tell
MOST_OPPOSITE_TONE = 0.5  # as a share of the mildest tone that a found theme needs
HEADING = """\
# To rename a theme, change its name. To merge themes, give them the same name.
# To drop a theme, delete its entry. To add one, write an entry without a number:
#
# - name: late delivery
#   examples: [The parcel came a week late, Shipping took forever]
#
# An added theme is a complaint, unless it has `tone: praise`. Themes of classes need a `label`.
# Then run: textnets themes --edit THIS_FILE --data FILE --out FOLDER
"""


@dataclass(frozen=True)
class Entry:
    name: str
    number: int | None
    examples: list[str]
    is_praise: bool
    label: str | None


@dataclass(frozen=True)
class Edits:
    file: Location
    model: str
    entries: list[Entry]


def editable_file(result: ThemesResult) -> bytes:
    """A new kind of complaint has no number, so an edit adds it from its examples."""
    entries = [
        ({} if theme.new else {"number": theme.unit})
        | {"name": theme.name}
        | ({"label": theme.label} if theme.label else {})
        | {"examples": [x.sentence for x in theme.reviews] if theme.new else theme.examples}
        for theme in result.themes
    ]
    content = {"model": result.model, "themes": entries}
    return (HEADING + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)).encode()


def _entry(given: Any, where: str) -> Entry:
    keys = ("number", "name", "examples", "tone", "label")
    if not isinstance(given, dict) or not given.keys() <= {*keys}:
        raise UserError(f"{where} may have only these keys: {', '.join(keys)}. Mend it.")
    name, number, examples = given.get("name"), given.get("number"), given.get("examples") or []
    if not isinstance(name, str) or not name.strip() or ";" in name:
        raise UserError(f"{where} needs a name without a semicolon. Write one, in quotes.")
    if number is not None and type(number) is not int:
        raise UserError(f"{where} has the number {number!r}. Restore it, or remove it.")
    examples = [examples] if isinstance(examples, str) else examples
    has_examples = isinstance(examples, list) and all(isinstance(x, str) for x in examples)
    if number is None and not (has_examples and examples):
        raise UserError(f"{where} is new, so it needs `examples`. List a few sentences, in quotes.")
    if given.get("tone") not in (None, "complaint", "praise"):
        raise UserError(f"{where} has the tone {given['tone']!r}. Write complaint or praise.")
    label = None if given.get("label") is None else str(given["label"])
    return Entry(name.strip(), number, examples, given.get("tone") == "praise", label)


def read_edits(file: Location) -> Edits:
    if not file.is_file():
        raise UserError(f"{file} does not exist. Give --edit the themes.yaml of an earlier run.")
    values = read_values(file, "file of themes", ())
    if not isinstance(values.get("model"), str) or not isinstance(values.get("themes"), list):
        raise UserError(
            f"{file} needs a `model` and a list of `themes`. Start from the themes.yaml of an "
            "earlier run."
        )
    entries = [_entry(x, f"Theme {at} in {file}") for at, x in enumerate(values["themes"], 1)]
    counts = Counter(entry.number for entry in entries if entry.number is not None)
    if repeated := [str(number) for number, count in counts.items() if count > 1]:
        raise UserError(f"{file} repeats the number {listing(repeated)}. An added theme has none.")
    return Edits(file, values["model"], entries)


def _added(entry: Entry, number: int, finder: ThemeFinder, encoder: Encoder | None) -> Definition:
    if finder.labels and entry.label not in finder.labels:
        raise UserError(f"Give the theme {entry.name!r} a `label`: {listing(finder.labels)}.")
    vectors = finder.reader.vectors(Clauses.of(entry.examples).texts, encoder)
    if not len(vectors := vectors[vectors.any(1)]):
        raise UserError(
            f"The examples of {entry.name!r} have no word that these themes know. Use sentences "
            "from the texts, or find the themes again with a sentence encoder as the model."
        )
    tones = [rule.least_tone for x in finder.themes for rule in x.rules if not rule.is_users]
    centres = np.vstack([vectors, unit_length(vectors.sum(0))])
    rule = Rule(centres, -MOST_OPPOSITE_TONE * min(tones, default=0), LEAST_SIMILARITY, True)
    # Vectors know nothing of the product, so one that every example names must be asked for.
    named = (set(finder.reader.products.named_in(example)) for example in entry.examples)
    if words := set.intersection(*named):
        rule = replace(rule, key_words=sorted(words), sure_similarity=NEVER_SURE)
    outcome = finder.labels.index(entry.label) if finder.labels and entry.label else 0
    sign = 1 if entry.is_praise or finder.labels else -1
    return Definition([number], entry.name, outcome, sign, [rule])


def _merged(parts: Sequence[Definition]) -> Definition:
    first = parts[0]
    if len({(own.outcome, own.sign) for own in parts}) > 1:
        raise UserError(
            f"The name {first.name!r} would merge a complaint with praise, or the themes of two "
            "classes. Give them different names."
        )
    return replace(
        first,
        numbers=[number for own in parts for number in own.numbers],
        rules=[rule for own in parts for rule in own.rules],
        is_sound=any(own.is_sound for own in parts),
        restates_rating=all(own.restates_rating for own in parts),
    )


def edited(finder: ThemeFinder, edits: Edits, encoder: Encoder | None) -> ThemeFinder:
    """A merged theme keeps its lowest number, and no number is ever given to another theme."""
    waiting = {theme.numbers[0]: theme for theme in finder.themes}
    highest = max((number for theme in finder.themes for number in theme.numbers), default=0)
    by_name: dict[str, list[Definition]] = {}
    for entry in edits.entries:
        if entry.number is None:
            theme = _added(entry, highest := highest + 1, finder, encoder)
        elif entry.number in waiting:
            theme = replace(waiting.pop(entry.number), name=entry.name, is_dropped=False)
        else:
            raise UserError(
                f"{edits.file} has the number {entry.number}, and these themes have no such one. "
                "Remove the number to add the theme from its examples, or delete the entry."
            )
        by_name.setdefault(entry.name, []).append(theme)
    kept = [_merged(sorted(parts, key=lambda own: own.numbers)) for parts in by_name.values()]
    dropped = [replace(theme, is_dropped=True, is_applied=False) for theme in waiting.values()]
    return ThemeFinder(finder.reader, finder.labels, kept + dropped)
