"""This process as a run's one worker, set up as Ray would set one up."""

from collections import deque
from collections.abc import Generator
from functools import partial

import joblib
import torch

from textnets.bundle import Model
from textnets.cluster.workers import WorkerSpec, wanted_gpus
from textnets.corpus.manifest import Corpus
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location
from textnets.kernels.devices import local_device
from textnets.models.settings import Settings
from textnets.registry.opening import open_model
from textnets.training.job import Job, best_model, corpus_to_learn
from textnets.training.loop import Report
from textnets.training.run_folder import RunFolder
from textnets.training.source import Source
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


def model_trained_here(settings: Settings, corpus: Corpus, storage: Location) -> Model:
    """From start to end, with no registry."""
    name, spec = settings.flat().get(settings.source_key or ""), local_worker(wanted_gpus())
    source = Source(name, open_model(name).model) if name else None
    if not corpus_to_learn(settings, corpus).is_pooled:
        corpus.require("validation")
    job = Job.of(settings, corpus, storage, partial(map_here, device=spec.device), (), source)
    folder = RunFolder.new(storage, "here", kind="train", **job.record(storage))
    deque(train_here(job, folder, local_worker(0) if settings.kind.estimator else spec), maxlen=0)
    return best_model(folder)
