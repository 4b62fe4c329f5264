"""Progress on stderr, and lengths of time as people type and read them."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from textnets.errors import UserError, printable

logger = logging.getLogger(__name__)

Duration = str | float  # such as "15m" or "1h30m", or seconds
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ec(?:ond)?|in(?:ute)?|our|r|ay)?s? *"
console = Console(stderr=True)

SECONDS_BETWEEN_LINES = 10
SECONDS_BEFORE_ESTIMATE = 3
Update = Callable[[float, str], None]  # how much is done, and a note


def seconds_of(duration: Duration | None) -> float | None:
    if duration is None:
        return None
    text = duration.strip().lower() if isinstance(duration, str) else f"{duration:f}s"
    is_valid = re.fullmatch(f"({_PART})+", text) and "ms" not in text
    if is_valid and (total := sum(float(x) * _SECONDS[u] for x, u in re.findall(_PART, text))):
        return total
    raise UserError(
        f"--time cannot be {duration}. Give a length with its unit, such as 90s, 15m or 1h30m."
    )


def spoken(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@dataclass
class Estimate:
    """From the pace since the first update, so that set-up is left out and pauses are not."""

    total: float
    may_end_early: bool = False
    first: tuple[float, float] | None = None

    def left(self, done: float, now: float) -> str:
        began, done_then = self.first = self.first or (now, done)
        if not done_then < done < self.total or now - began < SECONDS_BEFORE_ESTIMATE:
            return ""
        seconds = round((self.total - done) * (now - began) / (done - done_then))
        return f"  {'up to ' if self.may_end_early else ''}{timedelta(seconds=seconds)} left"


@contextmanager
def quietly() -> Iterator[None]:
    """For a rehearsal, whose messages would be about data that the user never gave."""
    ours = logging.getLogger("textnets")
    level = ours.level
    ours.setLevel(logging.ERROR)
    try:
        yield
    finally:
        ours.setLevel(level)


@contextmanager
def progress_bar(title: str, total: float, may_end_early: bool = False) -> Iterator[Update]:
    estimate = Estimate(total, may_end_early)
    if not console.is_terminal or logging.getLogger("textnets").level == logging.ERROR:
        with _line_writer(title, estimate) as update:
            yield update
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=total, note="")
        yield lambda done, note: bar.update(
            task, completed=done, note=printable(note) + estimate.left(done, time.monotonic())
        )


@contextmanager
def progress_count(title: str) -> Iterator[Callable[[int], None]]:
    """For a number of rows that is not known in advance."""
    written = time.monotonic()

    def update(rows: int) -> None:
        nonlocal written
        if time.monotonic() - written > SECONDS_BETWEEN_LINES:
            written = time.monotonic()
            logger.info("%s: %s rows so far", title, f"{rows:,}")

    yield update


@contextmanager
def _line_writer(title: str, estimate: Estimate) -> Iterator[Update]:
    """Not rich's own, which in a log writes nothing until the work is over."""
    began = written = time.monotonic()
    finished, total, ended, line = False, estimate.total, threading.Event(), f"{title}: 0%"

    def update(done: float, note: str) -> None:
        nonlocal written, finished, line
        left = estimate.left(done, now := time.monotonic())
        line = f"{title}: {100 * done / total:.0f}%  {note}"
        if finished or (done < total and now - written < SECONDS_BETWEEN_LINES):
            return
        written, finished = now, done >= total
        logger.info("%s%s", line, left)

    def break_long_silences() -> None:
        nonlocal written
        while not ended.wait(SECONDS_BETWEEN_LINES / 2):
            if (now := time.monotonic()) - written > 2 * SECONDS_BETWEEN_LINES:
                written = now
                logger.info("%s  (%.0f s so far)", line, now - began)

    threading.Thread(target=break_long_silences, daemon=True).start()
    try:
        yield update
    finally:
        ended.set()
