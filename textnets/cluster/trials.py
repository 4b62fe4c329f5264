"""The driver's side of each trial of a sweep: its folder and its nested MLflow run."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from textnets.cluster.sweep import RUNG_SHARES, Trial
from textnets.cluster.workers import WorkerSpec
from textnets.cluster.workspace import Workspace
from textnets.config.spaces import Space
from textnets.io.progress import Update
from textnets.registry.tracking import Tracker
from textnets.training.hardware import announce_hardware
from textnets.training.job import Watcher
from textnets.training.loop import Report
from textnets.training.run_folder import RunFolder, storable

logger = logging.getLogger(__name__)


@dataclass
class TrialKeeper:
    space: Space
    workspace: Workspace
    spec: WorkerSpec
    sweep: Tracker
    update: Update
    watcher: Watcher | None = None
    trackers: dict[int, Tracker] = field(default_factory=dict)
    done: int = 0

    def start(self, number: int, drawn: dict[str, Any]) -> Trial:
        job = self.workspace.job_on_ray(self.space.settings(drawn), self.spec, RUNG_SHARES)
        job = replace(job, watcher=self.watcher)
        location = self.sweep.folder.trial_location(number)
        earlier = self.sweep.folder.trials()
        if number < len(earlier):
            folder = earlier[number]
        else:
            own = {
                "name": self.sweep.folder.record()["name"],
                "number": number,
                "drawn": storable(drawn),
            }
            folder = RunFolder.create(
                location,
                kind="trial",
                status="running",
                **own,
                **job.record(self.workspace.storage),
            )
        ended = folder.record()["status"] != "running"
        if not ended:
            self.trackers[number] = Tracker(self.workspace.store, folder, self.sweep).start()
        return Trial(job, folder, ended)

    def reported(self, number: int, reports: list[Report]) -> None:
        if reports and number in self.trackers:
            self.trackers[number].log(reports)
            for report in reports:
                if report.hardware:
                    announce_hardware(f"Trial {number}", report.hardware)
                    self.sweep.log([report])
            if loss := (last := reports[-1]).metrics.get("loss"):
                self.update(self.done, f"trial {number}  step {last.step}  loss {loss:.3f}")

    def ended(self, number: int, status: str, error: str | None = None) -> None:
        self.done += 1
        self.update(self.done, f"{self.done} of {self.space.num_samples} trials")
        if tracker := self.trackers.get(number):
            tracker.folder.update(status=status, error=error)
            tracker.end(status)
            logger.info("Trial %d %s%s", number, status, f": {error}" if error else ".")
