"""What `themes` finds, and its page. `themes.json` has the same shape."""

from dataclasses import dataclass
from pathlib import Path

from textnets.pages.render import render_page
from textnets.records import optional

Interval = tuple[float, float]


@dataclass(frozen=True)
class Review:
    sentence: str  # that has the theme
    text: str
    rating: float | None
    label: str | None


@dataclass(frozen=True, kw_only=True)
class Theme:
    unit: int
    units: list[int]  # with the near copies that were merged into it
    name: str
    label: str | None = optional()  # the class that it goes with
    share: float  # of the texts
    effect: float  # in stars, or in the probability of the class
    interval: Interval
    effect_beside_others: float
    interval_beside_others: Interval
    confirmed: bool
    restates_rating: bool
    examples: list[str]
    reviews: list[Review]


@dataclass(frozen=True, kw_only=True)
class ThemesResult:
    model: str  # the dictionary
    data: str
    by: str
    training_texts: int
    test_texts: int
    left_out: int  # held-out texts that the model had learned from, which confirm nothing
    unknown_texts_of: tuple[str, ...]
    themes: list[Theme]
    report: str
    table: str


def themes_page(result: ThemesResult) -> bytes:
    widest = max((abs(end) for theme in result.themes for end in theme.interval), default=0)
    return render_page(Path(__file__).with_name("themes.html"), result=result, widest=widest or 1)
