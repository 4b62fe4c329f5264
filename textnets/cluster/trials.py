"""The driver's side of each trial of a sweep: its folder and its nested MLflow run."""

import logging
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

from textnets.cluster.launch import Launcher
from textnets.cluster.sweep import RUNG_SHARES
from textnets.errors import RunError, UserError
from textnets.io.progress import Update
from textnets.models.settings import Values
from textnets.registry.tracking import Tracker
from textnets.runs.life import Ending, running
from textnets.runs.record import Status
from textnets.runs.workspace import Run, Workspace
from textnets.training.loop import Report
from textnets.training.pacing import Clock

logger = logging.getLogger(__name__)


@dataclass
class TrialKeeper:
    workspace: Workspace
    launcher: Launcher
    sweep: Tracker
    update: Update
    budget: Clock | None = None  # of the whole sweep
    trial_budget: Clock | None = None
    trackers: dict[int, Tracker] = field(default_factory=dict)
    open_trials: dict[int, tuple[ExitStack, Ending]] = field(default_factory=dict)
    done: int = 0

    def has_time_for(self, number: int) -> bool:
        """A trial that has begun is always taken up again, since it may be the best."""
        if not (self.budget and self.trial_budget and number):
            return True
        would_end_in_time = self.budget.left > 0.85 * self.trial_budget.seconds
        return self.sweep.folder.trial(number).exists or would_end_in_time

    def _note_time(self) -> None:
        if self.budget:
            self.sweep.folder.update(spent_seconds=self.budget.spent)

    def start(self, number: int, drawn: Values) -> Run:
        workspace, folder = self.workspace, self.sweep.folder.trial(number)
        settings = workspace.space.settings(drawn)
        job = workspace.job(settings, self.launcher.mapper(settings), folder)
        job = replace(job, rung_shares=RUNG_SHARES, budget=self.trial_budget)
        trial = workspace.run_of(job, folder, (number, drawn))
        if not trial.is_finished:
            tracker = self.trackers[number] = Tracker(self.sweep.store, folder, self.sweep)
            life = ExitStack()
            self.open_trials[number] = (
                life,
                life.enter_context(running(folder, trial.record, tracker)),
            )
        return trial

    def reported(self, number: int, reports: list[Report]) -> None:
        if reports and number in self.trackers:
            self.trackers[number].log(reports)
            for report in reports:
                if report.hardware:
                    for tracker in (self.trackers[number], self.sweep):
                        tracker.folder.update(hardware=report.hardware)
                    report.hardware.announce(f"Trial {number}")
                    self.sweep.log([report])
            if any(report.validated for report in reports):
                self._note_time()
            if loss := (last := reports[-1]).metrics.get("loss"):
                self.update(self.done, f"trial {number}  step {last.step}  loss {loss:.3f}")

    def ended(self, number: int, status: Status, error: str | None = None) -> None:
        self.done += 1
        self.update(self.done, f"{self.done} of {self.workspace.space.num_samples} trials")
        if number in self.open_trials:
            self._close(number, status, error)
            logger.info("Trial %d %s%s", number, status, f": {error}" if error else ".")

    def _close(self, number: int, status: Status, error: str | None = None) -> None:
        life, ending = self.open_trials.pop(number)
        ending.status, ending.error = status, error
        life.close()

    def close(self) -> None:
        """Ends the trials that were still running when their sweep ended."""
        for number in list(self.open_trials):
            with suppress(RunError, UserError):  # A failing storage may be what ended the sweep.
                self._close(number, Status.INTERRUPTED)
