"""What the storage folder holds, and which of it is still needed.

A folder counts as ours only with proof: a run's record, a marker, or a run that names it. It must
also hold nothing but files with the names that textnets writes there.
"""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from textnets.config.recipes import TEACHER
from textnets.corpus.manifest import MANIFEST
from textnets.errors import UserError
from textnets.features.cache import INDEX
from textnets.io.storage import MARKER, Location, PathLike, home, storage_root
from textnets.records import Json, to_json
from textnets.runs.folder import RUNS, RunFolder
from textnets.runs.record import RunRecord, Status
from textnets.training.parent import PARENTS
from textnets.training.tasks.teaching import TAUGHT
from textnets.training.tasks.word_teacher import TEACHERS

IN_USE_SECONDS = 24 * 3600  # A command that is still filling a cache leaves no other sign.
NOT_OURS = "textnets cannot tell that it wrote this"

_SHARD = r"(train|validation|test)/part-\d+-[0-9a-f]{16}\.parquet"
_MODEL = r"(model|features|sentence)\.json|(weights|features|sentence)\.safetensors|hf\.[\w.-]+"
_SOURCE = rf"source/(source\.)*({_MODEL})"
_OWN_FILES = {
    RUNS: r"(trial-\d+/)?(run\.json|watch\.png|owner\.(lock|lease)|ray-[0-9a-f]{8}/.+"
    r"|checkpoints/step-\d+\.(json|safetensors))",
    "features": rf"index\.json|features\.(json|safetensors)|{_SHARD}|{_SOURCE}",
    "activations": rf"index\.json|size-(\d+|usual)\.json"
    rf"|(train|validation)-\d+-\d+\.safetensors|{_SOURCE}",
    "texts": r"learned\.safetensors",
    TAUGHT: rf"manifest\.json|{_SHARD}|{_SOURCE}",
    "vectors": r"index\.json|vectors\.safetensors",
    "encodings": r"(vectors|judge)\.safetensors",
    PARENTS: _SOURCE,
    TEACHERS: r"index\.json|teacher\.safetensors",
    "scratch": rf"manifest\.json|skipped\.jsonl|{_SHARD}",
}
_HALF_WRITTEN = re.compile(r"\.([^/]+)\.[0-9a-f]{8}\.partial$")


@dataclass(frozen=True)
class Item:
    kind: str
    folder: Location
    bytes: int
    kept_because: str | None  # None if it can be deleted


def _item(kind: str, folder: Location, kept_because: str | None) -> Item:
    names = (_HALF_WRITTEN.sub(r"\1", file.relative_to(folder)) for file in folder.files())
    foreign = (n for n in names if n != MARKER and not re.fullmatch(_OWN_FILES[kind], n))
    if not kept_because and (name := next(foreign, None)):
        kept_because = f"textnets did not write its {name}"
    return Item(kind, folder, folder.usage()[0], kept_because)


def _has_trained(record: RunRecord, run: RunFolder) -> bool:
    """Older releases never recorded the end of a cell, so its last checkpoint must tell."""
    last_step = max((report.step for report in run.checkpoints.history()), default=0)
    return record.status == Status.FINISHED or last_step == record.steps


def _why_keep(record: RunRecord, run: RunFolder, is_latest: bool, finished: bool) -> str | None:
    if record.result:
        return "it can be resumed with a larger budget" if is_latest and not finished else None
    if record.kind == "cell" and finished and _has_trained(record, run):
        return _may_be_in_use(run.location)  # It is never registered, and may be being scored.
    if is_latest or record.kind == "cell":
        return "it can be resumed"
    if record.status in (Status.FINISHED, Status.UNKNOWN):
        return "its model is not registered yet"
    return _may_be_in_use(run.location)


def _may_be_in_use(folder: Location) -> str | None:
    return "it may be in use" if time.time() - folder.usage()[1] < IN_USE_SECONDS else None


def _taught_corpora(storage: Location, record: RunRecord) -> list[str]:
    """A taught corpus lies under its fingerprint, with which that of a run's validation begins."""
    if not (record.values.get(TEACHER) and record.validation):
        return []
    key = re.split(r"\W", record.validation.fingerprint)[0]
    return [own.relative_to(storage) for own in (storage / TAUGHT / key).folders()]


def _runs(storage: Location, finished: bool) -> Iterator[tuple[Item, set[str]]]:
    """Each with the folders that it reads."""
    for name in (storage / RUNS).folders():
        seen = set()
        for run in map(RunFolder, reversed(name.folders())):
            try:
                records = [part.record() for part in (run, *run.trials())]
                why = _why_keep(records[0], run, records[0].kind not in seen, finished)
                seen.add(records[0].kind)
            except UserError:
                records, why = [], "it is not a run that this textnets can read"
            reads = {folder for record in records for folder in record.folders_read}
            reads |= {own for record in records for own in _taught_corpora(storage, record)}
            yield _item(RUNS, run.location, why), reads


def survey(storage: Location, finished: bool) -> list[Item]:
    """With `finished`, no registered run is kept for the sake of a larger budget."""
    runs = list(_runs(storage, finished))
    read = {folder for _, reads in runs for folder in reads}
    needed = {folder for run, reads in runs if run.kept_because for folder in reads}
    caches = [
        (kind, fitting)
        for kind in ("features", "activations", "texts", TAUGHT, TEACHERS, "vectors", "encodings")
        for key in (storage / kind).folders()
        for fitting in key.folders()
    ]
    caches += [(kind, own) for kind in (PARENTS, "scratch") for own in (storage / kind).folders()]

    def why_keep(folder: Location) -> str | None:
        path = folder.relative_to(storage)
        if path in read:
            return "a run needs it" if path in needed else None
        return _may_be_in_use(folder) if (folder / MARKER).is_file() else NOT_OURS

    return [run for run, _ in runs] + [_item(kind, x, why_keep(x)) for kind, x in caches]


@dataclass(frozen=True)
class StorageRow:
    folder: str  # relative to the storage
    bytes: int
    kept_because: str | None

    @classmethod
    def of(cls, item: Item, storage: Location) -> "StorageRow":
        return cls(item.folder.relative_to(storage), item.bytes, item.kept_because)


def delete(items: Iterable[Item]) -> None:
    """In the survey's order, in which runs come first, so that none is left without its caches."""
    for item in items:
        for last_written in (INDEX, MANIFEST):  # Half a cache must not pass for a whole one.
            (item.folder / last_written).delete()
        item.folder.delete_folder()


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
