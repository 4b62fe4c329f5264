"""Themes as a page to send to a colleague."""

from pathlib import Path

from textnets.pages.render import render_page
from textnets.theming.results import ThemesResult


def themes_page(result: ThemesResult) -> bytes:
    widest = max((abs(end) for theme in result.themes for end in theme.interval), default=0)
    return render_page(Path(__file__).with_name("themes.html"), result=result, widest=widest or 1)
