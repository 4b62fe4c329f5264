"""Keeping freed memory for the next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def _set_thresholds(mmap: int, trim: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, mmap)
        libc.mallopt(_TRIM_THRESHOLD, trim)
        libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """glibc returns each large tensor to the system when it is freed, and every step then faults
    the same pages in again. This affects the whole process."""
    _set_thresholds(mmap=2**30, trim=2**31 - 1)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """For a process that may be the user's own."""
    keep_freed_memory()
    try:
        yield
    finally:
        _set_thresholds(mmap=2**25, trim=2**26)  # where glibc's own settle after large tensors
