"""A run's life. `running` opens and ends every run, sweep, trial and cell of the thesis."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

from textnets.errors import RunError, UserError
from textnets.runs.folder import RunFolder
from textnets.runs.ownership import owning
from textnets.runs.record import RunRecord, Status


class Observer(Protocol):
    def started(self) -> None: ...

    def ended(self, status: Status) -> None: ...


@dataclass
class Ending:
    """How the run ends if its block raises nothing. A sweep may stop a trial or see it fail."""

    status: Status = Status.FINISHED
    error: str | None = None


@contextmanager
def running(
    folder: RunFolder, record: RunRecord, observer: Observer | None = None
) -> Iterator[Ending]:
    folder.write(replace(record, status=Status.RUNNING))
    ending = Ending()
    try:
        if observer:
            observer.started()
        yield ending
    except BaseException as error:
        ending.status = Status.FAILED if isinstance(error, Exception) else Status.INTERRUPTED
        with suppress(RunError, UserError):  # A failing storage may be the error itself.
            folder.update(status=ending.status)
        raise
    else:
        folder.update(status=ending.status, error=ending.error)
    finally:
        if observer:
            observer.ended(ending.status)


def end_killed(folder: RunFolder) -> list[RunFolder]:
    """Marks a run and its trials as interrupted if no command owns them, and returns those."""
    # On object storage, finding out would take as long as a lease lasts.
    if not folder.location.is_local or folder.record().status != Status.RUNNING:
        return []
    with suppress(UserError), owning(folder.location):
        parts = [folder, *folder.trials()]
        killed = [part for part in parts if part.record().status == Status.RUNNING]
        for part in killed:
            part.update(status=Status.INTERRUPTED)
        return killed
    return []
