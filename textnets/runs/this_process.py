"""This process as a run's one worker, set up as Ray would set one up."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial

import joblib
import torch

from textnets.bundle import Model
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location
from textnets.kernels.devices import local_device
from textnets.runs.best_model import best_model
from textnets.runs.life import running
from textnets.runs.workers import WorkerSpec, wanted_gpus
from textnets.runs.workspace import OpenModel, RunRequest, resolve_request
from textnets.training.checkpoints import Checkpoints
from textnets.training.job import Job
from textnets.training.loop import Report
from textnets.training.worker_group import WorkerGroup


def local_worker(gpus: float | None) -> WorkerSpec:
    return WorkerSpec(1, 1, joblib.cpu_count(), int(local_device(gpus) == "cuda"))


@contextmanager
def as_worker(spec: WorkerSpec) -> Iterator[torch.device]:
    """Leaves the caller's threads and random numbers as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(spec.threads)
    try:
        with torch.random.fork_rng(devices=[0] if spec.gpus else []):
            yield torch.device(spec.device)
    finally:
        torch.set_num_threads(threads)


def train_here(
    job: Job, checkpoints: Checkpoints, spec: WorkerSpec
) -> Generator[Report, None, None]:
    with as_worker(spec) as device:
        yield from job.run(checkpoints, WorkerGroup(device))


def model_trained_here(
    space: Space, corpus: Corpus, storage: Location, open_model: OpenModel
) -> Model:
    """From start to end, with no registry."""
    spec = local_worker(wanted_gpus())
    with resolve_request(
        RunRequest("train", "here", space, corpus, storage), open_model
    ) as workspace:
        settings = workspace.space.settings()
        run = workspace.run_of(workspace.job(settings, partial(map_here, device=spec.device)))
        spec = local_worker(0) if settings.kind.estimator else spec
        with running(run.folder, run.record):
            deque(train_here(run.job, run.folder.checkpoints, spec), maxlen=0)
    return best_model(run.folder)
