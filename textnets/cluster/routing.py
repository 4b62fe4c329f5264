"""Which jobs need Ray. A small one would be done before Ray had started."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

SMALL_CORPUS_BYTES = 16_000_000  # for prepare, train and probe
SMALL_INPUT_BYTES = 4_000_000  # for predict, embed and evaluate
_was_connected = ContextVar[bool]("was_connected")


def named_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def _is_connected() -> bool:
    return _was_connected.get("ray" in sys.modules and sys.modules["ray"].is_initialized())


def cluster_is_named() -> bool:
    """By RAY_ADDRESS, which `ray job submit` sets, or by a connection that is already open."""
    return bool(named_address()) or _is_connected()


def is_small_job(text_bytes: float) -> bool:
    return text_bytes <= SMALL_CORPUS_BYTES and not cluster_is_named()


@contextmanager
def routing_as_before() -> Iterator[None]:
    """A Ray that is started in this block, for its larger jobs, does not draw in the small ones."""
    token = _was_connected.set(_is_connected())
    try:
        yield
    finally:
        _was_connected.reset(token)
