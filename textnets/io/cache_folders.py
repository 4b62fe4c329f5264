"""Folders in the storage that textnets may delete again. A marker file shows that it made them."""

import uuid

from textnets.io.storage import Location

MARKER = ".written-by-textnets"


def marked(folder: Location) -> Location:
    (folder / MARKER).write_bytes(b"")
    return folder


def new_cache_folder(parent: Location) -> Location:
    """Two commands may fill the same cache at once, so each writes a folder of its own."""
    return marked(parent / uuid.uuid4().hex[:8])
