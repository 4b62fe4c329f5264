"""Training one model, and registering its best checkpoint."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from textnets.cluster.capacity import Capacity, WorkerSpec, parse_workers
from textnets.cluster.connection import connect
from textnets.cluster.featurize import ensure_features
from textnets.cluster.placement import require_shared, require_shared_store
from textnets.cluster.train import train_on_workers
from textnets.config.recipes import load_settings
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.cache import cache_folder, class_labels
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, PathLike, storage_root
from textnets.models.linear import LinearSettings
from textnets.models.settings import Settings
from textnets.registry.finishing import finish
from textnets.registry.store import Store, check_name, sqlite_file
from textnets.registry.tracking import Tracker
from textnets.training.job import Job
from textnets.training.loop import Report, is_finished
from textnets.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

Workers = int | str | tuple[int, int] | None
SECONDS_TO_STOP = 5


@dataclass(frozen=True)
class Venue:
    """Where a run or a sweep takes place."""

    corpus: Corpus
    storage: Location
    store: Store

    @classmethod
    def checked(
        cls, settings: Settings, data: PathLike, name: str, storage: PathLike | None
    ) -> "Venue":
        check_name(name)
        corpus, root = Corpus.open(data), storage_root(storage)
        corpus.require("train")
        corpus.require("validation")
        if settings.features:
            class_labels(corpus)
            cache_folder(root, corpus, settings.features, 1)  # finds a missing file of vectors
        return cls(corpus, root, Store.open())

    def resumable(self, name: str, kind: str, values: Mapping[str, Any]) -> RunFolder | None:
        folder = RunFolder.latest(self.storage, name, kind)
        if folder:
            folder.check_resumable(values, self.corpus.fingerprint)
        else:
            logger.info("There is nothing to resume for %s, so it starts from the beginning.", name)
        return folder

    @contextmanager
    def team(
        self, settings: Settings, workers: Workers, gpus: float | None, teams: int = 1
    ) -> Iterator[WorkerSpec]:
        """Connects to Ray, and makes sure that the cluster can do the work."""
        counts = parse_workers(workers)
        if gpus is not None and (gpus < 0 or (gpus > 1 and gpus % 1)):
            raise UserError(f"--gpus-per-worker cannot be {gpus}. Give 0, a fraction, or 1.")
        if isinstance(settings.model, LinearSettings):
            if counts and counts[1] > 1:
                logger.warning(
                    "%s learns one batch after another, on one worker.", settings.model.kind
                )
            counts, gpus = (1, 1), 0
        with connect():
            require_shared(self.storage, "The storage folder (see --storage and TEXTNETS_STORAGE)")
            require_shared(self.corpus.location, "The corpus")
            require_shared_store(sqlite_file())
            yield Capacity.of_cluster().team(counts, gpus, teams)

    def job(self, settings: Settings, rung_shares: tuple[float, ...] = ()) -> Job:
        return Job(
            settings, self.corpus, ensure_features(self.storage, self.corpus, settings), rung_shares
        )


def _note(job: Job, metrics: Mapping[str, float]) -> str:
    language = job.settings.is_language_model
    rate = metrics["steps_per_second"] * (
        job.plan.bytes_per_step if language else job.plan.batch_size
    )
    note = f"loss {metrics['loss']:.3f}  {rate:,.0f} {'bytes' if language else 'rows'}/s"
    metric = job.plan.metric
    return f"{note}  {metric} {metrics[metric]:.4f}" if metric in metrics else note


def _follow(job: Job, reports: Iterator[Report], tracker: Tracker, name: str, start: int) -> None:
    latest: dict[str, float] = {}
    with progress_bar(f"Training {name}", job.plan.steps) as update:
        for report in reports:
            tracker.log([report])
            latest |= report.metrics
            if report.step > start:
                update(report.step, f"step {report.step}  {_note(job, latest) if latest else ''}")


def _history_to_continue(folder: RunFolder, job: Job, storage: Location) -> list[Report]:
    record, now = folder.record(), job.record(storage)
    if record["features"] != now["features"]:
        raise folder.refusal("its features have been removed or changed since")
    history = folder.checkpoints.latest()[0]
    if history and job.plan.steps < record["steps"]:
        raise folder.refusal(
            f"its budget was {record['steps']} steps, and is now only {job.plan.steps}"
        )
    if not is_finished(history, job.plan):
        folder.update(**now, result=None)
    return history


def train(
    recipe: PathLike,
    data: PathLike,
    name: str,
    *,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    gpus_per_worker: float | None = None,
    storage: PathLike | None = None,
    resume: bool = False,
) -> dict[str, Any]:
    """Trains a built-in or YAML recipe on a corpus, and registers the best checkpoint as `name`.

    `settings` overrides the recipe by dotted keys, such as {"train.lr": 0.01}.
    """
    chosen = load_settings(recipe, settings)
    venue = Venue.checked(chosen, data, name, storage)
    folder = venue.resumable(name, "train", chosen.flat()) if resume else None
    with venue.team(chosen, workers, gpus_per_worker) as team:
        job = venue.job(chosen)
        job.check_workers(team.most)
        history = _history_to_continue(folder, job, venue.storage) if folder else []
        folder = folder or RunFolder.new(
            venue.storage, name, kind="train", **job.record(venue.storage)
        )
        start, tracker = history[-1].step if history else 0, Tracker(venue.store, folder)
        if not is_finished(history, job.plan):
            logger.info(
                "Training from step %d to %d on %d %s worker(s). Checkpoints: %s",
                *(start, job.plan.steps, team.most, "GPU" if team.gpus else "CPU", folder.location),
            )
            with (
                tracker.running(),
                closing(train_on_workers(job, folder, team, SECONDS_TO_STOP)) as reports,
            ):
                _follow(job, reports, tracker, name, start)
    return finish(tracker) | {"resumed_from_step": start}
