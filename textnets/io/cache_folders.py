"""Folders in the storage that textnets may delete again. A marker file shows that it made them."""

import hashlib
import json
import uuid

from textnets.io.storage import Location

MARKER = ".written-by-textnets"


def cache_key(recipe: object) -> str:
    """A folder's name, from everything that its content depends on."""
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]


def finished_folder(parent: Location, last_file: str) -> Location | None:
    return next((folder for folder in parent.folders() if (folder / last_file).is_file()), None)


def marked(folder: Location) -> Location:
    (folder / MARKER).write_bytes(b"")
    return folder


def new_cache_folder(parent: Location) -> Location:
    """Two commands may fill the same cache at once, so each writes a folder of its own."""
    return marked(parent / uuid.uuid4().hex[:8])
