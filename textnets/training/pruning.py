"""What the storage folder holds, and which of it is still needed."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from textnets.errors import UserError
from textnets.io.storage import Location
from textnets.training.parent import PARENTS
from textnets.training.run_folder import RUNS, RunFolder

IN_USE_SECONDS = 24 * 3600  # a command that is still running leaves no other sign


@dataclass(frozen=True)
class Item:
    kind: str
    folder: Location
    bytes: int
    kept_because: str | None  # None if it can be deleted


def _why_keep(
    record: dict[str, Any], run: RunFolder, is_latest: bool, finished: bool
) -> str | None:
    if record.get("result"):
        return "it can be resumed with a larger budget" if is_latest and not finished else None
    if is_latest or record["kind"] == "cell":
        return "it can be resumed"
    history = run.checkpoints.history()
    if history and history[-1].step == record["steps"]:
        return "its model is not registered yet"
    return _may_be_in_use(run.location)


def _may_be_in_use(folder: Location) -> str | None:
    return "it may be in use" if time.time() - folder.usage()[1] < IN_USE_SECONDS else None


def _runs(storage: Location, finished: bool) -> Iterator[tuple[Item, set[str]]]:
    """Each with the folders that it reads."""
    for name in (storage / RUNS).folders():
        seen = set()
        for run in map(RunFolder, reversed(name.folders())):
            try:
                records = [part.record() for part in (run, *run.trials())]
                why = _why_keep(records[0], run, records[0]["kind"] not in seen, finished)
                seen.add(records[0]["kind"])
            except UserError:
                records, why = [], "it is not a run that this textnets can read"
            reads = {r[key] for r in records for key in ("features", "parent") if r.get(key)}
            yield Item(RUNS, run.location, run.location.usage()[0], why), reads


def survey(storage: Location, finished: bool) -> list[Item]:
    """With `finished`, no registered run is kept for the sake of a larger budget."""
    runs = list(_runs(storage, finished))
    read = {folder for _, reads in runs for folder in reads}
    needed = {folder for run, reads in runs if run.kept_because for folder in reads}
    caches = [
        (kind, fitting)
        for kind in ("features", "activations")
        for key in (storage / kind).folders()
        for fitting in key.folders()
    ]
    caches += [(kind, own) for kind in (PARENTS, "scratch") for own in (storage / kind).folders()]
    items = [run for run, _ in runs]
    for kind, folder in caches:
        path = folder.relative_to(storage)
        why = None if path in read else _may_be_in_use(folder)
        items.append(
            Item(kind, folder, folder.usage()[0], "a run needs it" if path in needed else why)
        )
    return items
