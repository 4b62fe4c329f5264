"""For `train` and `tune`: turning `--time` into work, and forecasting a run before it starts."""

import itertools
import math
from dataclasses import replace
from functools import partial

from textnets.cluster.launch import Here, Launcher
from textnets.models.settings import BUDGET_KEYS, Settings
from textnets.planning.costs import (
    MOST_PASSES,
    SPARE_STEPS,
    STARTING_HERE_SECONDS,
    STARTING_SECONDS,
    Costs,
    Forecast,
    Machines,
    sentiment_warnings,
    speedup_of,
    trains_vectors,
)
from textnets.planning.speed import SAMPLE_TEXTS, Speed, measure_speed
from textnets.runs.workspace import Workspace
from textnets.training.plan import Plan


def _speed(workspace: Workspace, launcher: Launcher, settings: Settings) -> Speed:
    corpus, source = workspace.request.corpus, workspace.source_of(settings)
    texts = [row.text for row in itertools.islice(corpus.records("train"), SAMPLE_TEXTS)]
    classes = len(corpus.manifest.labels)
    return launcher.on_one_worker(partial(measure_speed, settings, texts, classes, source))


def _training_size(workspace: Workspace, settings: Settings) -> tuple[int, int]:
    shards = workspace.request.corpus.training_shards(settings.train.data_fraction)
    return sum(rows for _, rows in shards), sum(s.bytes * rows // s.rows for s, rows in shards)


def fill_the_time(workspace: Workspace, launcher: Launcher) -> None:
    """A language model gains from every byte, so time replaces its recipe's single pass.

    The bytes that it is to read also set its batch size.
    """
    space, seconds, settings = workspace.space, workspace.seconds, workspace.space.settings()
    if not seconds or settings.task.unit != "bytes" or space.written & set(BUDGET_KEYS):
        return
    record = workspace.earlier.record() if workspace.earlier else None
    if record and record.seconds and (before := record.values["train.max_bytes"]):
        wanted = before * max(seconds / record.seconds, 1)
    else:
        rate = _speed(workspace, launcher, settings).training * speedup_of(launcher.spec.most)
        wanted = SPARE_STEPS * rate * seconds
    most = MOST_PASSES * _training_size(workspace, settings)[1]
    # A run that has begun never gets a smaller limit. Its time will shorten it where it must.
    step_bytes = record.values["train.batch_size"] * settings.train.seq_length if record else 0
    least = step_bytes * (record.steps or 0) if record else 0
    workspace.space = space.with_values({"train.max_bytes": round(max(min(wanted, most), least))})


def forecast(workspace: Workspace, launcher: Launcher, at_once: int = 1) -> Forecast:
    """Of a sweep, from the speed of its first trial."""
    space, spec, budget = workspace.space, launcher.spec, workspace.seconds
    settings, trials = space.settings(space.defaults()), space.num_samples
    speed, (rows, size) = _speed(workspace, launcher, settings), _training_size(workspace, settings)
    starting = STARTING_HERE_SECONDS if isinstance(launcher, Here) else STARTING_SECONDS
    cores, speedup = spec.cpus * spec.most * at_once, speedup_of(spec.most)
    costs = Costs(
        Machines(spec.most, spec.gpus, cores, at_once, speedup, starting, spec.most), size
    )
    stages = []
    if (features := settings.features) or settings.source_key:
        fitted = min(size, features.fit_bytes) if features and trains_vectors(settings) else 0
        # A source is timed on a whole worker, and a featurizer on one core.
        rate = speed.preparing / (spec.cpus if settings.source_key else 1)
        stages.append(costs.features(size, rate, features.kind if features else None, fitted))
    plan = Plan.of(settings, rows, size)
    left = max((budget or math.inf) - sum(stage.seconds for stage in stages), 0)
    work = plan.steps * plan.bytes_per_step, speed.training, speed.parameters
    if workspace.request.kind == "sweep":
        stages.append(costs.sweep("sweep", trials, *work, max(left - STARTING_SECONDS, left / 2)))
    else:
        stages.append(costs.training("train", *work, max(left - starting, left / 2)))
    stages[-1] = replace(stages[-1], seconds=min(stages[-1].seconds, left))
    warnings = sentiment_warnings(stages[-1].bytes / trials) if plan.task.unit == "bytes" else []
    return Forecast(sum(stage.seconds for stage in stages), budget, str(spec), stages, warnings)
