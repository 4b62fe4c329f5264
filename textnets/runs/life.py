"""A run's life: one command at a time owns its folder, and `running` opens and ends it."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Protocol

from filelock import FileLock, Timeout

from textnets.errors import RunError, UserError
from textnets.io.storage import Location
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunRecord, Status

logger = logging.getLogger(__name__)


LOCK, LEASE = "owner.lock", "owner.lease"
HEARTBEAT_SECONDS, MISSED_HEARTBEATS = 5.0, 4


def _in_use(folder: Location) -> UserError:
    return UserError(
        f"Another command is working on {folder}. Wait for it to end, or stop it, and then resume."
    )


@contextmanager
def _locked(folder: Location, prefix: str) -> Iterator[None]:
    """The system releases the lock when its process ends, even after `kill -9`."""
    lock = FileLock((folder / f"{prefix}{LOCK}").path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise _in_use(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: Location, is_new: bool, prefix: str = "") -> Iterator[None]:
    """Object storage has no locks, so the owner keeps rewriting a file, and others watch it."""
    lease = folder / f"{prefix}{LEASE}"
    owner, ended = uuid.uuid4().hex.encode(), threading.Event()

    def read() -> bytes:
        return lease.read_bytes() if lease.is_file() else b""

    def keep_renewing() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(RunError):  # The run itself reports an outage.
                lease.write_bytes(owner + uuid.uuid4().hex.encode())

    if seen := read():
        logger.info("Checking whether another command still works on %s.", folder)
        for _ in range(MISSED_HEARTBEATS):
            time.sleep(HEARTBEAT_SECONDS)
            if read() not in (seen, b""):
                raise _in_use(folder)
    lease.write_bytes(owner)
    if not is_new:  # Of two commands that start together, the later write wins.
        time.sleep(HEARTBEAT_SECONDS / 2)
        if read() != owner:
            raise _in_use(folder)
    (heartbeat := threading.Thread(target=keep_renewing, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        heartbeat.join()
        with suppress(OSError):
            lease.delete()


def owning(
    folder: Location, is_new: bool = False, prefix: str = ""
) -> AbstractContextManager[None]:
    """Refuses if another command has the folder. `prefix` sets the lock apart from users' files."""
    return _locked(folder, prefix) if folder.is_local else _leased(folder, is_new, prefix)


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
