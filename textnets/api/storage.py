"""Seeing and freeing disk space."""

from collections import Counter
from typing import Any

from textnets.features.cache import INDEX
from textnets.io.storage import Location, PathLike, home, storage_root
from textnets.training.pruning import Item, survey


def _row(item: Item, root: Location) -> dict[str, Any]:
    folder = item.folder.relative_to(root)
    return {"folder": folder, "bytes": item.bytes, "kept_because": item.kept_because}


def usage(storage: PathLike | None) -> dict[str, Any]:
    root, sizes = storage_root(storage), Counter(runs=0, features=0, activations=0)
    items = sorted(survey(root, finished=False), key=lambda item: -item.bytes)
    for item in items:
        sizes[item.kind] += item.bytes
    sizes["registry"] = sum(Location.of(home() / x).usage()[0] for x in ("artifacts", "mlflow.db"))
    return {"storage": str(root), "bytes": dict(sizes), "items": [_row(x, root) for x in items]}


def prune(storage: PathLike | None, finished: bool, delete: bool) -> dict[str, Any]:
    root = storage_root(storage)
    unneeded = [item for item in survey(root, finished) if not item.kept_because]
    for item in unneeded if delete else ():  # runs first, so that none is left without its features
        (item.folder / INDEX).delete()  # or half a cache would pass for a whole one
        item.folder.delete_folder()
    return {
        "storage": str(root),
        "deleted": delete,
        "bytes": sum(item.bytes for item in unneeded),
        "items": [_row(item, root) for item in unneeded],
    }
