"""Keeping the embedded store whole when TEXTNETS_HOME has been moved or copied.

MLflow records where files are by absolute addresses, and has no call that changes them.
"""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

logger = logging.getLogger(__name__)

_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("logged_models", "artifact_location"),
)


def _inside(column: str) -> str:
    """Returns the SQL condition that the column's address is the folder `:old`, or lies in it."""
    return f"substr({column} || '/', 1, length(:old) + 1) = :old || '/'"


def _has_moved_to(folder: Path, old: str, database: sqlite3.Connection) -> bool:
    """A folder that the user chose may have the same name, but its models are not in the home."""
    runs = database.execute(
        f"select run_id from model_versions where {_inside('source')}", {"old": old}
    ).fetchall()
    return not runs or any(run and (folder / run).is_dir() for (run,) in runs)


def follow_move(file: Path, folder: Path, in_use: str) -> None:
    """Points the store in `file` at `folder`, wherever it names that folder of an earlier home.

    `in_use` is the address at which new experiments get their files, which is left alone.
    """
    _artifact_repos_cache.clear()  # MLflow keeps each run's address, and a copy has the same runs.
    new = folder.as_uri()
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        roots = database.execute("select distinct artifact_location from experiments").fetchall()
        for (old,) in roots:
            is_alike = old and old.startswith("file://") and old.endswith(f"/{folder.name}")
            if is_alike and old not in (new, in_use) and _has_moved_to(folder, old, database):
                logger.info("The model files were at %s, and are now at %s.", old, new)
                for table, column in _ADDRESSES:
                    database.execute(
                        f"update {table} set {column} = :new || substr({column}, length(:old) + 1) "
                        f"where {_inside(column)}",
                        {"old": old, "new": new},
                    )
