"""The folder of one run, sweep or trial: STORAGE/runs/NAME/TIME-ID[/trial-N]."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from textnets.errors import UserError, check_format, redact
from textnets.io.storage import Location
from textnets.training.checkpoints import Checkpoints

FORMAT_VERSION = 1
RUNS, RECORD = "runs", "run.json"


@dataclass(frozen=True)
class RunFolder:
    """Only the driver writes the record, and only the first worker writes checkpoints."""

    location: Location

    @classmethod
    def create(cls, location: Location, **record: Any) -> "RunFolder":
        (location / RECORD).write_json({"format_version": FORMAT_VERSION} | record)
        return cls(location)

    @classmethod
    def new(cls, storage: Location, name: str, **record: Any) -> "RunFolder":
        started = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")
        return cls.create(
            storage / RUNS / name / f"{started}-{uuid.uuid4().hex[:4]}", name=name, **record
        )

    @classmethod
    def latest(cls, storage: Location, name: str, kind: str) -> "RunFolder | None":
        runs = cls._inside(storage / RUNS / name)
        return next((run for run in reversed(runs) if run.record()["kind"] == kind), None)

    @classmethod
    def _inside(cls, parent: Location) -> list["RunFolder"]:
        return [cls(folder) for folder in parent.folders() if (folder / RECORD).is_file()]

    def trial_location(self, number: int) -> Location:
        return self.location / f"trial-{number:04}"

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

    def record(self) -> dict[str, Any]:
        try:
            record = (self.location / RECORD).read_json()
        except (OSError, ValueError) as error:
            raise UserError(
                f"{self.location} has no readable {RECORD}, so it is not a run. Check the path."
            ) from error
        check_format(f"The run {self.location}", record.get("format_version"), FORMAT_VERSION)
        return record

    def update(self, **changes: Any) -> None:
        (self.location / RECORD).write_json(self.record() | changes)


def storable(values: Mapping[str, Any]) -> dict[str, Any]:
    def without_credentials(value: Any) -> Any:
        if isinstance(value, dict):
            return storable(value)
        if isinstance(value, list):
            return list(map(without_credentials, value))
        return redact(value) if isinstance(value, str) else value

    return {key: without_credentials(value) for key, value in values.items()}
