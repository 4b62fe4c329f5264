"""A job on a Ray Train worker group, seen from outside as a stream of reports.

The job keeps its own checkpoints, so a group that Ray restarts or resizes simply runs it again.
"""

import pickle
import re
import time
import traceback
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from textnets.cluster.capacity import NodeWatch, on_this_node
from textnets.cluster.connection import environment, hide_chatter
from textnets.cluster.report_buffer import ReportBuffer
from textnets.errors import RunError, UserError
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder
from textnets.kernels.devices import require_cuda
from textnets.process_settings import keep_freed_memory
from textnets.runs.folder import RunFolder
from textnets.runs.workers import WorkerSpec
from textnets.training.job import Job
from textnets.training.loop import Report
from textnets.training.worker_group import WorkerGroup

RESTARTS = 10
POLL_SECONDS = 1.0  # on a small machine, every poll takes time from the workers
_QUICK_TO_NOTICE = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5"}


def _may_pass(error: Exception) -> bool:
    """Whether another start may succeed, as after a lost peer or a failure of object storage."""
    if re.search(r"AWS Error (?!ACCESS_DENIED|NO_SUCH|RESOURCE_NOT_FOUND)", str(error)):
        return True
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower()


def _joined_group(spec: WorkerSpec) -> WorkerGroup:
    keep_freed_memory()
    torch.set_num_threads(spec.threads)
    return WorkerGroup(get_device(), node=ray.get_runtime_context().get_node_id())


def _work(job: Job, folder: RunFolder, spec: WorkerSpec, buffer: Any) -> None:
    group = _joined_group(spec)
    unsent: list[bytes] = []
    sent_at, stop = 0.0, group.from_first(ray.get(buffer.post.remote([])))
    if stop:
        return
    try:
        if spec.gpus:  # on a node that came later than the one that was checked
            require_cuda()
        for report in job.run(folder.checkpoints, group):
            if group.rank == 0:
                unsent.append(pickle.dumps(report))
                if report.validated or report.hardware or time.monotonic() - sent_at > POLL_SECONDS:
                    stop = ray.get(buffer.post.remote(unsent))
                    unsent, sent_at = [], time.monotonic()
            if report.metrics and group.from_first(stop):
                return
    except Exception as error:
        if not _may_pass(error):
            known = isinstance(error, UserError | RunError)
            ray.get(buffer.fail.remote(error if known else RuntimeError(traceback.format_exc())))
        raise


def _trainer(
    work: Callable[[], None], folder: Location, spec: WorkerSpec, restarts: int
) -> TorchTrainer:
    workers: Any = spec.most if spec.fewest == spec.most else (spec.fewest, spec.most)
    return TorchTrainer(
        work,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers,
            use_gpu=spec.gpus > 0,
            resources_per_worker=spec.resources,
            label_selector=spec.node_selector or None,  # type: ignore[call-arg]
        ),
        # NCCL refuses two workers on one GPU.
        torch_config=TorchConfig(backend="nccl" if spec.resources.get("GPU", 0) >= 1 else "gloo"),
        run_config=ray.train.RunConfig(
            name=f"ray-{uuid.uuid4().hex[:8]}",  # Ray would resume a name that it has seen
            storage_path=folder.path,
            storage_filesystem=folder.filesystem,
            failure_config=ray.train.FailureConfig(max_failures=restarts),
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


def _new_buffer() -> Any:
    return ray.remote(ReportBuffer).options(num_cpus=0, scheduling_strategy=on_this_node()).remote()


def call_on_workers(function: Callable[[WorkerGroup], Any], spec: WorkerSpec) -> Any:
    """Runs a short function on workers that are placed as a run's are, for the first's result."""
    hide_chatter("ray.train")
    buffer = _new_buffer()

    def work() -> None:
        try:
            result = function(group := _joined_group(spec))
        except (UserError, RunError) as error:
            ray.get(buffer.fail.remote(error))
            raise
        if group.rank == 0:
            ray.get(buffer.post.remote([pickle.dumps(result)]))

    with temporary_folder() as scratch, environment(_QUICK_TO_NOTICE):
        error = _in_background(_trainer(work, Location.of(scratch), spec, 0)).exception()
    results, failure = ray.get(buffer.collect.remote())
    if not results:
        raise failure or RunError(
            f"The workers could not be measured. Try again. Ray said: {error}"
        )
    return pickle.loads(results[0])


def train_on_workers(
    job: Job, folder: RunFolder, spec: WorkerSpec, patience: float, watch: NodeWatch | None = None
) -> Generator[Report, None, None]:
    """Closing the generator stops the workers, and waits up to `patience` seconds for them.

    `watch` ends a run whose lost nodes are not replaced.
    """
    hide_chatter("ray.train")
    buffer = _new_buffer()
    with environment(_QUICK_TO_NOTICE):
        trainer = _trainer(
            lambda: _work(job, folder, spec, buffer), folder.location, spec, RESTARTS
        )
        outcome = _in_background(trainer)
        try:
            step, ended = 0, False
            while not ended:
                ended = bool(wait([outcome], POLL_SECONDS).done)
                reports, failure = ray.get(buffer.collect.remote())
                for report in map(pickle.loads, reports):
                    # A restarted group reports its hardware, and then from step 0 again.
                    if report.hardware or report.step > step:
                        step = max(step, report.step)
                        yield report
                if failure:
                    raise failure
                if watch and not ended:
                    watch.has_room()
            if error := outcome.exception():
                raise RunError(
                    f"The workers failed more than {RESTARTS} times. If they ran out of memory, "
                    "lower train.micro_batch_size and run the command again. `train` keeps its "
                    f"progress only with --resume. Ray said: {error}"
                )
        finally:
            if not outcome.done():
                buffer.stop.remote()
                wait([outcome], patience)
