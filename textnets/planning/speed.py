"""A short measurement of how fast one worker trains a model."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import torch

from textnets.bundle import Model
from textnets.corpus.inputs import listed_inputs, plan_reading
from textnets.corpus.preparing import Preparation, corpus_here
from textnets.corpus.splitting import BY_HASH
from textnets.features.fitting.shards import map_here
from textnets.io.progress import quietly
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder
from textnets.models.settings import Settings
from textnets.training.job import Job
from textnets.training.worker_group import WorkerGroup

SECONDS = 1.0
SAMPLE_TEXTS, PREPARED_TEXTS, SAMPLE_CHARS, FIT_BYTES = 500, 100, 4096, 20_000
CPU_BATCH, GPU_BATCH = 32, 256


@dataclass(frozen=True)
class Speed:
    training: float  # bytes of text a second
    preparing: float  # likewise, for the features or activations that the model reads
    parameters: int


def _small(settings: Settings, device: torch.device) -> Settings:
    most = GPU_BATCH if device.type == "cuda" else CPU_BATCH
    batch_size = min(settings.train.batch_size or most, most)
    train = replace(settings.train, batch_size=batch_size, folds=0, data_fraction=1, parent=None)
    features = settings.features and replace(settings.features, fit_bytes=FIT_BYTES)
    return replace(
        settings, train=replace(train, multi_label=False, metric=None), features=features
    )


def reading_speed(model: Model, texts: Sequence[str], device: torch.device) -> float:
    timed = [text[:SAMPLE_CHARS] for text in texts[:PREPARED_TEXTS]]
    model.to(device.type).embed(timed[:1])
    began = time.perf_counter()
    model.embed(timed)
    return sum(map(len, timed)) / (time.perf_counter() - began)


def measure_speed(
    settings: Settings,
    texts: Sequence[str],
    classes: int,
    source: Model | None,
    group: WorkerGroup,
) -> Speed:
    """Times this worker alone, on a corpus that is made of the texts.

    Its labels are made up, because only their number matters.
    """
    device, group = group.device, group.alone()
    numbered = list(zip(range(SAMPLE_TEXTS), itertools.cycle(texts)))
    table = {
        "text": [f"{number} {text[:SAMPLE_CHARS]}" for number, text in numbered],
        "label": [str(number % max(classes, 2)) for number, _ in numbered],
    }
    with temporary_folder() as folder, quietly(), torch.random.fork_rng(devices=[]):
        (reading,) = plan_reading(listed_inputs(table), ReadOptions("text", "label"))
        scratch, mapper = Location.of(folder), partial(map_here, device=device.type)
        corpus = corpus_here([(BY_HASH, reading)], Preparation(scratch / "c", 0, 0, False, 0))
        job = Job.of(_small(settings, device), corpus, scratch, mapper, source)
        featurizer = job.task.reopen(job.settings, job.inputs.cache).featurizer
        began, timed = time.perf_counter(), table["text"][:PREPARED_TEXTS]
        if featurizer and not source:
            featurizer.encode(timed)
        preparing = sum(map(len, timed)) / (time.perf_counter() - began + 1e-9)
        preparing = reading_speed(source, timed, device) if source else preparing
        group = job.at_its_fastest(group)
        learner = job.task.learner(job.inputs, job.plan, group, resuming=True)
        float(learner.step(0, 0))
        durations: list[float] = []
        while sum(durations) < SECONDS:
            began = time.perf_counter()
            float(learner.step(len(durations) % job.plan.steps, 0))  # Reading it waits for a GPU.
            durations.append(time.perf_counter() - began)
    # Ray's own processes slow a real run too. Only the worst delays, of starting, are left out.
    seconds = fmean(sorted(durations)[: math.ceil(0.85 * len(durations))])
    parameters = sum(weight.numel() for weight in learner.objective.model.parameters())
    return Speed(job.plan.bytes_per_step / seconds, preparing, parameters)
