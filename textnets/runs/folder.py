"""The folder of one run, sweep or trial: STORAGE/runs/NAME/TIME-ID[/trial-N]."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any

from textnets.errors import UserError, redact
from textnets.formats import RUN_FORMAT, upgrade_run
from textnets.io.storage import Location
from textnets.models.kinds import setting_names
from textnets.models.settings import Values
from textnets.records import from_json
from textnets.runs.record import RunKind, RunRecord
from textnets.training.checkpoints import Checkpoints

RUNS, RECORD = "runs", "run.json"


@dataclass(frozen=True)
class RunFolder:
    """Only the driver writes the record, and only the first worker writes checkpoints."""

    location: Location

    @classmethod
    def new(cls, storage: Location, name: str) -> "RunFolder":
        started = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")
        return cls(storage / RUNS / name / f"{started}-{uuid.uuid4().hex[:4]}")

    @classmethod
    def latest(cls, storage: Location, name: str, kind: RunKind) -> "RunFolder | None":
        runs = cls._inside(storage / RUNS / name)
        return next((run for run in reversed(runs) if run.record().kind == kind), None)

    @classmethod
    def _inside(cls, parent: Location) -> list["RunFolder"]:
        return [run for run in map(cls, parent.folders()) if run.exists]

    @property
    def exists(self) -> bool:
        return (self.location / RECORD).is_file()

    def trial(self, number: int) -> "RunFolder":
        return RunFolder(self.location / f"trial-{number:04}")

    def trials(self) -> list["RunFolder"]:
        return self._inside(self.location)

    @property
    def storage(self) -> Location:
        """Found from the folder's own place, so that a storage may be moved."""
        root = re.sub(rf"/{RUNS}/[^/]+/[^/]+(/trial-\d+)?$", "", self.location.path)
        return replace(self.location, path=root)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.location / "checkpoints")

    def seconds_spent(self) -> float:
        """By a run, up to its last checkpoint."""
        last = next((report.metrics for report in self.checkpoints.history()[-1:]), {})
        return last.get("wall_seconds", last.get("seconds", 0))

    def record(self) -> RunRecord:
        try:
            stored = (self.location / RECORD).read_json()
            return from_json(RunRecord, upgrade_run(stored, str(self.location), setting_names))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{self.location} has no readable {RECORD}, so it is not a run. Check the path."
            ) from error

    def write(self, record: RunRecord) -> None:
        (self.location / RECORD).write_json({"format_version": RUN_FORMAT} | asdict(record))

    def update(self, **changes: Any) -> None:
        self.write(replace(self.record(), **changes))


def storable(values: Mapping[str, Any]) -> Values:
    def without_credentials(value: Any) -> Any:
        if isinstance(value, dict):
            return storable(value)
        if isinstance(value, list):
            return list(map(without_credentials, value))
        return redact(value) if isinstance(value, str) else value

    return {key: without_credentials(value) for key, value in values.items()}
