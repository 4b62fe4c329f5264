"""Seeing and freeing disk space."""

from collections import Counter

from textnets.io.storage import Location, PathLike, home, storage_root
from textnets.records import Json, to_json
from textnets.runs.pruning import StorageRow, delete, survey


def usage(storage: PathLike | None) -> Json:
    root, sizes = storage_root(storage), Counter(runs=0, features=0, activations=0)
    items = sorted(survey(root, finished=False), key=lambda item: -item.bytes)
    for item in items:
        sizes[item.kind] += item.bytes
    sizes["registry"] = sum(Location.of(home() / x).usage()[0] for x in ("artifacts", "mlflow.db"))
    rows = [StorageRow.of(item, root) for item in items]
    return {"storage": str(root), "bytes": dict(sizes), "items": to_json(rows)}


def prune(storage: PathLike | None, finished: bool, confirmed: bool) -> Json:
    root = storage_root(storage)
    unneeded = [item for item in survey(root, finished) if not item.kept_because]
    if confirmed:
        delete(unneeded)
    return {
        "storage": str(root),
        "deleted": confirmed,
        "bytes": sum(item.bytes for item in unneeded),
        "items": to_json([StorageRow.of(item, root) for item in unneeded]),
    }
