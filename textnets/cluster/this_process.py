"""This process as a run's one worker, set up as Ray would set one up."""

from collections.abc import Generator

import joblib
import torch

from textnets.cluster.workers import WorkerSpec
from textnets.kernels.devices import local_device
from textnets.training.job import Job
from textnets.training.loop import Report
from textnets.training.run_folder import RunFolder
from textnets.training.worker_group import WorkerGroup


def local_worker(gpus: float | None) -> WorkerSpec:
    return WorkerSpec(1, 1, joblib.cpu_count(), int(local_device(gpus) == "cuda"))


def train_here(job: Job, folder: RunFolder, spec: WorkerSpec) -> Generator[Report, None, None]:
    """Leaves the caller's threads and random numbers as they were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(spec.threads)
    try:
        with torch.random.fork_rng(devices=[0] if spec.gpus else []):
            yield from job.run(folder, WorkerGroup(torch.device(spec.device)))
    finally:
        torch.set_num_threads(threads)
