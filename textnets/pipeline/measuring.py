"""The machines that a pipeline has, and their speed, from a few seconds on a real worker."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch

from textnets.bundle import Model
from textnets.cluster.capacity import choose_workers, current_capacity
from textnets.cluster.launch import Here, Outcome
from textnets.cluster.remote_calls import side_by_side
from textnets.cluster.routing import TRAINING, runs_here
from textnets.cluster.sweep import trials_at_once
from textnets.config.recipes import load_settings
from textnets.models.settings import Settings
from textnets.pipeline.planner import CorpusSize, Speeds
from textnets.pipeline.recipes import TOKENS, Recipes
from textnets.planning.costs import STARTING_HERE_SECONDS, STARTING_SECONDS, Machines
from textnets.planning.speed import measure_speed, reading_speed
from textnets.registry.opening import open_source
from textnets.runs.workers import WorkerRequest

logger = logging.getLogger(__name__)

CPU_WIDTHS, GPU_WIDTHS = (128, 256, 512), (512, 2048, 4096)
MOST_CPU_WORKERS = 16  # A language model's smallest batch has this many rows.


def final_workers(request: WorkerRequest) -> WorkerRequest:
    """Every GPU. Without any, one worker with all of a machine's cores, or a cluster's CPUs."""
    capacity = current_capacity()
    if request.counts or capacity.spec(None, request.gpus).gpus or len(capacity.nodes) == 1:
        return request
    count = min(max(int(capacity.cpus), 1), MOST_CPU_WORKERS)
    return replace(request, counts=(1, count))


def _speeds(
    lms: dict[int, Settings],
    classifier: Settings,
    tokens: Settings | None,
    encoder: Model | None,
    texts: Sequence[str],
    classes: int,
    device: torch.device,
) -> Speeds:
    rates = {w: measure_speed(own, texts, 0, None, device).training for w, own in lms.items()}
    if classes < 2:
        return Speeds(rates, 0)
    own = torch.device("cpu") if classifier.kind.estimator else device
    speed = measure_speed(classifier, texts, classes, encoder, own)
    token_rate = measure_speed(tokens, texts, classes, None, device).training if tokens else None
    return Speeds(rates, speed.training, speed.preparing, speed.parameters, token_rate)


def measure(
    recipes: Recipes,
    size: CorpusSize,
    texts: Sequence[str],
    workers: WorkerRequest,
    themes_encoder: str | None,
) -> tuple[Machines, Speeds]:
    final = choose_workers(final_workers(workers).counts, workers.gpus)
    trial = current_capacity().spec((1, 1), final.gpus, recipes.lm.sweep({}).num_samples)
    is_here = runs_here(
        TRAINING, size.training_bytes + size.test_rows * size.row_bytes, workers=workers
    )
    machines = Machines(
        final.most,
        final.gpus,
        max(current_capacity().cpus, final.most),
        trials_at_once(trial),
        # Threads do not scale fully.
        1 if final.gpus else min(trial.threads / final.threads * 1.15, 1),
        STARTING_HERE_SECONDS if is_here else STARTING_SECONDS,
    )
    one = replace(final, fewest=1, most=1)

    def on_one_worker(function: Callable[[torch.device], Outcome]) -> Outcome:
        return Here(one).on_one_worker(function) if is_here else next(side_by_side([function], one))

    logger.info("Measuring the speed of a worker.")
    lms = {units: recipes.usual_lm(units) for units in (GPU_WIDTHS if final.gpus else CPU_WIDTHS)}
    classifier = recipes.usual_classifier()
    encoder = open_source(classifier.flat()[key]) if (key := classifier.source_key) else None
    tokens = None if recipes.for_tokens is None else load_settings(TOKENS)
    timed = partial(_speeds, lms, classifier, tokens, encoder, texts, size.classes)
    speeds = on_one_worker(timed)
    if themes_encoder:
        reading = partial(reading_speed, open_source(themes_encoder), texts)
        speeds = replace(speeds, encoder=on_one_worker(reading))
    return machines, speeds
