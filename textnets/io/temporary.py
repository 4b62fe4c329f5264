"""Temporary folders and files that say so when they run out of room."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from textnets.errors import RunError

LEAST_FREE_BYTES = 2**20


@contextmanager
def _naming_full_disk() -> Iterator[None]:
    """Libraries report a full disk in many ways, so this looks at the disk and not at the error."""
    try:
        yield
    except Exception as error:
        folder = tempfile.gettempdir()
        if shutil.disk_usage(folder).free >= LEAST_FREE_BYTES:
            raise
        raise RunError(
            f"The temporary folder {folder} is full. Free some space there, or set TMPDIR to a "
            "folder with more room. Then run the command again. `train` and `tune` keep their "
            "progress only with --resume."
        ) from error


@contextmanager
def temporary_folder() -> Iterator[Path]:
    # The inner check measures the disk before the folder is deleted and its space is free again.
    with (
        _naming_full_disk(),
        tempfile.TemporaryDirectory(prefix="textnets-") as folder,
        _naming_full_disk(),
    ):
        yield Path(folder)


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    with temporary_folder() as folder, (folder / "content").open("w+b") as file:
        yield file
