"""One command at a time may work on a run's folder, or on a pipeline's."""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from filelock import FileLock, Timeout

from textnets.errors import RunError, UserError
from textnets.io.storage import Location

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
