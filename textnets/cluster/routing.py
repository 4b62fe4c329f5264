"""Which jobs need Ray. A small one would be done before Ray had started."""

import os
import sys

SMALL_CORPUS_BYTES = 16_000_000  # for prepare, train and probe
SMALL_INPUT_BYTES = 4_000_000  # for predict, embed and evaluate


def named_address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return address if address and address != "local" else None


def cluster_is_named() -> bool:
    """By RAY_ADDRESS, which `ray job submit` sets, or by a connection that is already open."""
    return bool(named_address()) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())
