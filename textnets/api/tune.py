"""Sweeping a space of settings, and registering the best checkpoint of any trial."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from textnets.api.train import Venue, Workers
from textnets.cluster.sweep import RUNG_SHARES, Trial, run_sweep
from textnets.config.recipes import BUDGET_KEYS
from textnets.config.spaces import Space, load_space
from textnets.io.progress import Update, progress_bar
from textnets.io.storage import PathLike
from textnets.registry.finishing import finish
from textnets.registry.tracking import Tracker
from textnets.training.job import describe_corpus
from textnets.training.loop import Report
from textnets.training.run_folder import RunFolder, storable

logger = logging.getLogger(__name__)


@dataclass
class _Trials:
    """The driver's side of each trial: its folder and its nested MLflow run."""

    space: Space
    venue: Venue
    sweep: Tracker
    update: Update
    trackers: dict[int, Tracker] = field(default_factory=dict)
    done: int = 0

    def start(self, number: int, drawn: dict[str, Any]) -> Trial:
        job = self.venue.job(self.space.settings(drawn), RUNG_SHARES)
        location = self.sweep.folder.location / f"trial-{number:04}"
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
                location, kind="trial", status="running", **own, **job.record(self.venue.storage)
            )
        ended = folder.record()["status"] != "running"
        if not ended:
            self.trackers[number] = Tracker(self.venue.store, folder, self.sweep).start()
        return Trial(job, folder, ended)

    def reported(self, number: int, reports: list[Report]) -> None:
        if reports and number in self.trackers:
            self.trackers[number].log(reports)
            last = reports[-1]
            self.update(
                self.done, f"trial {number}  step {last.step}  loss {last.metrics['loss']:.3f}"
            )

    def ended(self, number: int, status: str, error: str | None = None) -> None:
        self.done += 1
        self.update(self.done, f"{self.done} of {self.space.num_samples} trials")
        if tracker := self.trackers.get(number):
            tracker.folder.update(status=status, error=error)
            tracker.end(status)
            logger.info("Trial %d %s%s", number, status, f": {error}" if error else ".")


def _continue(folder: RunFolder, space: Space) -> bool:
    """Whether the sweep has work left."""
    before, now = folder.record()["values"], storable(space.flat())
    for key in BUDGET_KEYS:  # finished trials would no longer compare with new ones
        if before[key] != now[key]:
            raise folder.refusal(f"{key} was {before[key]}, and is now {now[key]}")
    if now["num_samples"] < before["num_samples"]:
        raise folder.refusal(
            f"num_samples was {before['num_samples']}, and is now only {now['num_samples']}"
        )
    if sum(trial.record()["status"] != "running" for trial in folder.trials()) == space.num_samples:
        return False
    folder.update(values=now, result=None)
    return True


def tune(
    space: PathLike,
    data: PathLike,
    name: str,
    *,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    gpus_per_worker: float | None = None,
    storage: PathLike | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Sweeps a built-in or YAML space, and registers the best checkpoint as `name`.

    `workers` is for each trial. A key in `settings` is pinned, even if the space searches it.
    """
    chosen = load_space(space, settings)
    first = chosen.settings()
    venue = Venue.checked(first, data, name, storage)
    folder = venue.resumable(name, "sweep", chosen.flat()) if resume else None
    if folder and not _continue(folder, chosen):
        return finish(Tracker(venue.store, folder))
    with venue.team(first, workers or 1, gpus_per_worker, chosen.num_samples) as team:
        for variant in chosen.feature_variants():  # now, while no trial holds the CPUs
            venue.job(variant).check_workers(team.most)
        record = {
            "values": storable(chosen.flat()),
            "metric": first.metric,
            "corpus": describe_corpus(venue.corpus),
        }
        sweep = Tracker(
            venue.store, folder or RunFolder.new(venue.storage, name, kind="sweep", **record)
        )
        with sweep.running(), progress_bar(f"Tuning {name}", chosen.num_samples) as update:
            trials = _Trials(chosen, venue, sweep, update)
            try:
                run_sweep(chosen, sweep.folder, team, trials.start, trials)
            except BaseException as error:
                for tracker in trials.trackers.values():
                    tracker.abandon(error)
                raise
    return finish(sweep, trials.trackers)
