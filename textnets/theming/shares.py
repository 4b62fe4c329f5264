"""Each theme's share by period and by segment, and whether it is rising."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
from scipy.stats import binomtest, hypergeom, norm

from textnets.corpus.copies import effective_count
from textnets.theming.effects import Regression, beyond_chance
from textnets.theming.results import Share, Theme

MOST_PERIODS, MOST_SEGMENTS, LEAST_RISING_TEXTS = 24, 50, 5
OTHERS, BLANK = "(all others)", "(blank)"
PERIODS: tuple[Callable[[datetime], str], ...] = (
    lambda day: f"{day:%Y-%m-%d}",
    lambda day: f"{day - timedelta(day.weekday()):%Y-%m-%d}",  # A week is named by its Monday.
    lambda day: f"{day:%Y-%m}",
    lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    lambda day: str(day.year),
)


def _shares(
    has_theme: np.ndarray, groups: np.ndarray, names: Sequence[str], families: np.ndarray
) -> list[Share]:
    def share_of(name: str) -> Share:
        inside = groups == name
        share, count = float(has_theme[inside].mean()), round(effective_count(families[inside]))
        low, high = binomtest(round(share * count), count).proportion_ci(method="wilson")
        interval = min(float(low), share), max(float(high), share)
        return Share(name, int(inside.sum()), share, interval)

    return list(map(share_of, names))


def with_segments(
    themes: Sequence[Theme], has: np.ndarray, segments: Sequence[str], families: np.ndarray
) -> list[Theme]:
    """`has` is (texts, themes)."""
    filled = [segment or BLANK for segment in segments]
    commonest = dict(Counter(filled).most_common(MOST_SEGMENTS))
    groups = np.array([segment if segment in commonest else OTHERS for segment in filled], object)
    names = [*commonest, *({*groups} - commonest.keys())]
    return [
        replace(theme, segments=_shares(column, groups, names, families))
        for theme, column in zip(themes, has.T, strict=True)
    ]


def _rises(has_theme: np.ndarray, days: np.ndarray, is_last: np.ndarray) -> list[float]:
    """Returns z scores for a steady rise, and for a jump in the last period."""
    if has_theme.sum() < LEAST_RISING_TEXTS or is_last.all():
        return [0, 0]
    count, constant = len(days), np.ones((len(days), 1))
    ranks = np.searchsorted(np.sort(days), days)  # One mistyped year then weighs nothing.
    steady = Regression(has_theme.astype(float), constant, np.arange(count)).alone(ranks / count).z
    chance = hypergeom.sf(has_theme[is_last].sum() - 1, count, has_theme.sum(), is_last.sum())
    return [max(steady, 0), max(float(norm.isf(chance)), 0)]


def with_periods(
    themes: Sequence[Theme], has: np.ndarray, dates: Sequence[datetime | None], families: np.ndarray
) -> list[Theme]:
    """The periods are the shortest of which there are few enough. Undated texts are left out."""
    dated = [date for date in dates if date]
    is_dated = np.array([date is not None for date in dates])
    has, families, distinct = has[is_dated], families[is_dated], {*dated}
    period_of = next((x for x in PERIODS if len({*map(x, distinct)}) <= MOST_PERIODS), PERIODS[-1])
    periods = np.array(list(map(period_of, dated)), object)
    names, days = sorted({*periods}), np.array([date.toordinal() for date in dated])
    # A family counts once in each period, so a text that was posted many times makes no rise.
    numbers = np.unique(periods, return_inverse=True)[1]
    once = np.unique(np.column_stack([families, numbers]), axis=0, return_index=True)[1]
    is_last = numbers[once] == len(names) - 1
    scores = [z for column in has.T for z in _rises(column[once], days[once], is_last)]
    rising = list(map(any, np.reshape(beyond_chance(scores), (-1, 2))))
    return [
        replace(theme, periods=_shares(column, periods, names, families), rising=is_rising)
        for theme, column, is_rising in zip(themes, has.T, rising, strict=True)
    ]
