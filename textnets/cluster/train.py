"""A job on a Ray Train worker group, seen from outside as a stream of reports.

The job keeps its own checkpoints, so a group that Ray restarts or resizes simply runs it again.
"""

import itertools
import logging
import time
import traceback
import uuid
from collections.abc import Generator
from concurrent.futures import Future, wait
from dataclasses import astuple
from threading import Thread
from typing import Any

import ray
import ray.train
import torch
from ray._private.worker import get_dashboard_url
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from textnets.cluster.capacity import WorkerSpec
from textnets.cluster.connection import environment, hide_chatter
from textnets.cluster.report_buffer import ReportBuffer
from textnets.errors import RunError, UserError
from textnets.training.job import Job
from textnets.training.loop import Report
from textnets.training.run_folder import RunFolder
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

RESTARTS = 10
POLL_SECONDS = 1.0  # on a small machine, every poll takes time from the workers


def _is_lost_peer(error: Exception) -> bool:
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower()


def _work(job: Job, folder: RunFolder, threads: int, mailbox: Any) -> None:
    torch.set_num_threads(threads)
    group = WorkerGroup(get_device())
    unsent: list[tuple[Any, ...]] = []
    sent_at, stop = 0.0, group.from_first(ray.get(mailbox.post.remote([])))
    if stop:
        return
    try:
        for report in job.run(folder, group):
            if group.rank == 0:
                unsent.append(astuple(report))
                if report.validated or time.monotonic() - sent_at > POLL_SECONDS:
                    stop = ray.get(mailbox.post.remote(unsent, group.size))
                    unsent, sent_at = [], time.monotonic()
            if report.metrics and group.from_first(stop):
                return
    except Exception as error:
        if not _is_lost_peer(error):  # it would only happen again
            known = isinstance(error, UserError | RunError)
            ray.get(mailbox.fail.remote(error if known else RuntimeError(traceback.format_exc())))
        raise


class _NoDatasets(WorkerGroupCallback):
    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[Any]]:
        return {"dataset_shard_provider": [None] * len(workers)}


class _LeanTrainer(TorchTrainer):
    """Without two helper processes, which take seconds to start and then a share of the cores.

    Workers read their shards themselves, and the cleaner of placement groups needs a dashboard.
    """

    def _create_default_callbacks(self) -> list[Any]:
        unused = (
            DatasetsCallback,
            *(() if get_dashboard_url() else (PlacementGroupCleanerCallback,)),
        )
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [_NoDatasets(), *(c for c in callbacks if not isinstance(c, unused))]


def _trainer(job: Job, folder: RunFolder, team: WorkerSpec, mailbox: Any) -> TorchTrainer:
    resources = {"CPU": team.cpus} | ({"GPU": team.gpus} if team.gpus else {})
    workers: Any = team.most if team.fewest == team.most else (team.fewest, team.most)
    return _LeanTrainer(
        lambda: _work(job, folder, team.threads, mailbox),
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=team.gpus > 0,
            resources_per_worker=resources,
        ),
        # NCCL refuses two workers on one GPU.
        torch_config=TorchConfig(backend="nccl" if team.gpus >= 1 else "gloo"),
        run_config=ray.train.RunConfig(
            name=f"ray-{uuid.uuid4().hex[:8]}",  # Ray would resume a name that it has seen
            storage_path=folder.location.path,
            storage_filesystem=folder.location.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=RESTARTS),
        ),
    )


def _in_background(trainer: TorchTrainer) -> Future[object]:
    """In a daemon thread, which neither takes Ctrl-C for itself nor holds up an exit."""
    outcome: Future[object] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=fit, daemon=True).start()
    return outcome


def train_on_workers(
    job: Job, folder: RunFolder, team: WorkerSpec, patience: float
) -> Generator[Report, None, None]:
    """Closing the generator stops the workers, and waits up to `patience` seconds for them."""
    hide_chatter("ray.train")
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox: Any = ray.remote(ReportBuffer).options(num_cpus=0, scheduling_strategy=here).remote()
    with environment({"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"}):
        outcome = _in_background(_trainer(job, folder, team, mailbox))
        try:
            step, size, ended = 0, None, False
            while not ended:
                ended = bool(wait([outcome], POLL_SECONDS).done)
                reports, workers, failure = ray.get(mailbox.collect.remote())
                if size not in (None, workers):
                    logger.warning("Training goes on with %d worker(s).", workers)
                size = workers
                for report in itertools.starmap(Report, reports):
                    if report.step > step:  # a restarted group reports from step 0 again
                        step = report.step
                        yield report
                if failure:
                    raise failure
            if error := outcome.exception():
                raise RunError(
                    f"The workers failed more than {RESTARTS} times. If they ran out of memory, "
                    f"lower train.micro_batch_size and continue with --resume. Ray said: {error}"
                )
        finally:
            if not outcome.done():
                mailbox.stop.remote()
                wait([outcome], patience)
