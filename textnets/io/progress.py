"""Progress on stderr: a live bar on a terminal, and a plain line now and then in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

logger = logging.getLogger(__name__)
console = Console(stderr=True)

SECONDS_BETWEEN_LINES = 10
Update = Callable[[float, str], None]  # how much is done, and a note


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Update]:
    if not console.is_terminal:
        yield _line_writer(title, total)
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, note="")
        yield lambda done, note: bar.update(task, completed=done, note=note)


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


def _line_writer(title: str, total: float) -> Update:
    # Not rich's own: in a log, it writes nothing until the work is over.
    first: tuple[float, float] | None = None
    written = time.monotonic()
    finished = False

    def update(done: float, note: str) -> None:
        nonlocal first, written, finished
        now = time.monotonic()
        first = first or (now, done)
        if finished or (done < total and now - written < SECONDS_BETWEEN_LINES):
            return
        written, finished, left = now, done >= total, ""
        if first[1] < done < total:
            seconds = (total - done) * (now - first[0]) / (done - first[1])
            left = f"  {timedelta(seconds=round(seconds))} left"
        logger.info("%s: %.0f%%  %s%s", title, 100 * done / total, note, left)

    return update
