"""The machines that a pipeline has, and their speed, from a few seconds on a real worker."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from textnets.bundle import Model
from textnets.cluster.capacity import choose_workers, current_capacity, holding_at_most
from textnets.cluster.launch import Here, OnRay
from textnets.cluster.routing import TRAINING, runs_here
from textnets.cluster.sweep import trials_at_once
from textnets.config.recipes import load_settings
from textnets.models.settings import Settings
from textnets.pipeline.planner import CorpusSize, Speeds
from textnets.pipeline.recipes import TOKENS, Recipes
from textnets.planning.costs import STARTING_HERE_SECONDS, STARTING_SECONDS, Machines
from textnets.planning.placement import measured_in_place
from textnets.planning.speed import measure_speed, reading_speed
from textnets.registry.opening import open_source
from textnets.runs.workers import WorkerRequest
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

CPU_WIDTHS, GPU_WIDTHS = (128, 256, 512), (512, 2048, 4096)
MOST_CPU_WORKERS = 16  # A language model's smallest batch has this many rows.


def final_workers(request: WorkerRequest, planned: int | None = None) -> WorkerRequest:
    """Every GPU. Without any, one worker with all of a machine's cores, or a cluster's CPUs.

    There are never more than were `planned`, however the cluster has grown since.
    """
    if request.counts:
        return request
    capacity = current_capacity()
    if (spec := capacity.spec(None, request.gpus)).gpus:
        count = planned if capacity.autoscales else planned and min(planned, spec.most)
        return replace(request, counts=(count, count) if count else None)
    if len(capacity.nodes) == 1:
        return request
    return replace(
        request, counts=(1, planned or min(max(capacity.room(1, 0), 1), MOST_CPU_WORKERS))
    )


def _speeds(
    lms: dict[int, Settings],
    classifier: Settings,
    tokens: Settings | None,
    encoder: Model | None,
    themes_encoder: Model | None,
    texts: Sequence[str],
    classes: int,
    group: WorkerGroup,
) -> Speeds:
    rates = {w: measure_speed(own, texts, 0, None, group).training for w, own in lms.items()}
    reading = reading_speed(themes_encoder, texts, group.device) if themes_encoder else None
    if classes < 2:
        return Speeds(rates, 0, encoder=reading)
    own = WorkerGroup(torch.device("cpu")) if classifier.kind.estimator else group
    speed = measure_speed(classifier, texts, classes, encoder, own)
    token_rate = measure_speed(tokens, texts, classes, None, group).training if tokens else None
    return Speeds(rates, speed.training, speed.preparing, speed.parameters, token_rate, reading)


def measure(
    recipes: Recipes,
    size: CorpusSize,
    texts: Sequence[str],
    workers: WorkerRequest,
    themes_encoder: str | None,
) -> tuple[Machines, Speeds]:
    final = choose_workers(workers.counts, workers.gpus)
    trial = current_capacity().spec((1, 1), final.gpus, recipes.lm.sweep({}).num_samples)
    is_here = runs_here(
        TRAINING, size.training_bytes + size.test_rows * size.row_bytes, workers=workers
    )
    with holding_at_most(final.most * final.gpus):
        at_once = trials_at_once(trial)
    machines = Machines(
        final.most,
        final.gpus,
        max(current_capacity().cpus, final.most),
        at_once,
        # Threads do not scale fully.
        1 if final.gpus else min(trial.threads / final.threads * 1.15, 1),
        STARTING_HERE_SECONDS if is_here else STARTING_SECONDS,
    )
    logger.info("Measuring the speed of a worker.")
    lms = {units: recipes.usual_lm(units) for units in (GPU_WIDTHS if final.gpus else CPU_WIDTHS)}
    classifier = recipes.usual_classifier()
    encoder = open_source(classifier.flat()[key]) if (key := classifier.source_key) else None
    tokens = None if recipes.for_tokens is None else load_settings(TOKENS)
    reader = open_source(themes_encoder) if themes_encoder else None
    timed = partial(_speeds, lms, classifier, tokens, encoder, reader, texts, size.classes)
    speeds, machines = measured_in_place(Here(final) if is_here else OnRay(final), machines, timed)
    return machines, speeds
