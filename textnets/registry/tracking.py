"""Keeping an MLflow run in step with a training run, without ever holding the training up."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence

from mlflow.entities import Metric, Param, RunTag

from textnets.io.temporary import temporary_folder
from textnets.registry.store import STORE_ERRORS, Store
from textnets.runs.folder import RunFolder
from textnets.runs.record import Status
from textnets.training.loop import Report

logger = logging.getLogger(__name__)

SYNC_SECONDS = 2
FOLDER_TAG = "textnets.folder"
_STATUSES = {
    Status.RUNNING: "RUNNING",
    Status.FINISHED: "FINISHED",
    Status.STOPPED: "KILLED",
    Status.INTERRUPTED: "KILLED",
    Status.FAILED: "FAILED",
    Status.UNKNOWN: "FINISHED",
}


class Tracker:
    """Observes a run, and sends whatever MLflow lacks of it. Sending twice does no harm."""

    def __init__(self, store: Store, folder: RunFolder, parent: "Tracker | None" = None) -> None:
        self.store, self.folder, self.parent = store, folder, parent
        self.run_id = ""
        self._unsent: list[Metric] = []
        self._sent: set[tuple[str, int]] = set()
        self._status = Status.RUNNING
        self._sent_status: Status | None = None
        self._tags: dict[str, str] = {}
        self._sent_tags: dict[str, str] = {}
        self._syncing, self._ended = threading.Lock(), threading.Event()

    def started(self) -> None:
        if not self.parent:  # The sweep has tried the store already.
            self._try_sync()
        threading.Thread(target=self._keep_syncing, daemon=True).start()

    def log(self, reports: Sequence[Report]) -> None:
        for report in reports:
            if report.hardware:
                self._tags = report.hardware.tags
        now = int(time.time() * 1000)
        self._unsent.extend(
            [Metric(key, value, now, r.step) for r in reports for key, value in r.metrics.items()]
        )

    def ended(self, status: Status) -> None:
        self._status = status
        self._ended.set()
        if status in (Status.FAILED, Status.INTERRUPTED):  # The command may end at once.
            self._try_sync()

    def catch_up(self) -> None:
        """Sends all that the run's folder holds, and fails if the store is down."""
        self.log(self.folder.checkpoints.history())
        status = self.folder.record().status
        # The caller owns the folder, so a run that seems to be running has been killed.
        self._status = Status.INTERRUPTED if status == Status.RUNNING else status
        self.sync()

    def _keep_syncing(self) -> None:
        working, last = True, False
        while not last:
            last = self._ended.wait(SYNC_SECONDS)
            worked, working = working, self._try_sync()
            if worked and not working:
                logger.warning("MLflow does not answer. Training goes on; metrics will follow.")

    def _try_sync(self) -> bool:
        try:
            self.sync()
        except STORE_ERRORS:
            return False
        return True

    def _attach(self) -> str:
        """Finds the folder's run by its tag, or creates it."""
        client, record = self.store.client, self.folder.record()
        experiment = self.store.experiment(record.name)
        location = self.folder.location
        key = f"{location.parent.name}/{location.name}"
        found = client.search_runs([experiment], f"tags.`{FOLDER_TAG}` = '{key}'")
        tags = {FOLDER_TAG: key, "corpus": record.corpus.fingerprint}
        if record.hardware and not self._tags:
            self._tags = record.hardware.tags
        if self.parent:
            self.parent.sync()
            tags["mlflow.parentRunId"] = self.parent.run_id
        name = location.name if self.parent else f"{record.kind} {location.name[:15]}"
        run = found[0] if found else client.create_run(experiment, tags=tags, run_name=name)
        run_id, logged = run.info.run_id, run.data.params
        values = {key: str(value) for key, value in record.values.items() if value is not None}
        client.log_batch(run_id, params=[Param(k, v) for k, v in values.items() if k not in logged])
        for key in values.keys() & logged.keys():
            if values[key] != logged[key]:  # a parameter cannot change
                client.set_tag(run_id, f"resumed_with.{key}", values[key])
        for key in run.data.metrics:
            self._sent |= {(key, metric.step) for metric in client.get_metric_history(run_id, key)}
        return run_id

    def sync(self) -> None:
        with self._syncing:
            client, status = self.store.client, self._status
            self.run_id = self.run_id or self._attach()
            while taken := self._unsent[:1000]:
                new = {(m.key, m.step): m for m in taken if (m.key, m.step) not in self._sent}
                client.log_batch(self.run_id, metrics=list(new.values()))
                self._sent |= new.keys()
                del self._unsent[: len(taken)]
            if (tags := self._tags) != self._sent_tags:
                client.log_batch(self.run_id, tags=[RunTag(k, v) for k, v in tags.items()])
                self._sent_tags = tags
            if status != self._sent_status:
                client.set_tag(self.run_id, "outcome", status.value)
                end = client.update_run if status == Status.RUNNING else client.set_terminated
                end(self.run_id, _STATUSES[status])
                self._sent_status = status


def log_results(
    store: Store, run_id: str, folder: str, files: Mapping[str, bytes], metrics: Mapping[str, float]
) -> None:
    with temporary_folder() as local:
        for name, content in files.items():
            (local / name).write_bytes(content)
        store.client.log_artifacts(run_id, str(local), folder)
    now = int(time.time() * 1000)
    store.client.log_batch(run_id, metrics=[Metric(k, v, now, 0) for k, v in metrics.items()])
