"""What `themes` finds, and its page. `themes.json` has the same shape."""

from dataclasses import dataclass
from pathlib import Path

from textnets.pages.render import render_page
from textnets.records import optional

Interval = tuple[float, float]


@dataclass(frozen=True)
class Review:
    sentence: str  # the clause that has the theme
    text: str
    rating: float | None
    label: str | None


@dataclass(frozen=True)
class Share:
    """How common a theme is in one period or segment."""

    name: str
    texts: int  # all of that period or segment
    share: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class Theme:
    unit: int  # its number, which stays the same from version to version
    units: list[int]  # with the numbers of the themes that the user merged into it
    name: str
    label: str | None = optional()  # the class that it goes with
    share: float  # of the texts
    effect: float  # in stars, or in the probability of the class
    interval: Interval
    effect_beside_others: float
    interval_beside_others: Interval
    # How far the mean of all texts would rise without it. Older results lack these two.
    gain: float | None = optional()
    gain_interval: Interval | None = optional()
    confirmed: bool
    restates_rating: bool
    new: bool = False  # The registered themes do not cover it.
    examples: list[str]
    reviews: list[Review]
    periods: list[Share] | None = optional()
    rising: bool | None = optional()
    segments: list[Share] | None = optional()


@dataclass(frozen=True, kw_only=True)
class ThemesResult:
    model: str  # the registered themes
    encoder: str | None = None
    data: str
    by: str
    training_texts: int
    test_texts: int
    left_out: int  # held-out texts that the model had learned from, which confirm nothing
    unknown_texts_of: tuple[str, ...]
    # The shares of the low and of the high ratings whose texts have a confirmed complaint.
    low_ratings_covered: float | None = optional()
    high_ratings_covered: float | None = optional()
    themes: list[Theme]
    report: str
    table: str
    editable: str | None = optional()


def themes_page(result: ThemesResult) -> bytes:
    widest = max((abs(end) for theme in result.themes for end in theme.interval), default=0)
    return render_page(Path(__file__).with_name("themes.html"), result=result, widest=widest or 1)
