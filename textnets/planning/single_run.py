"""For `train` and `tune`: turning `--time` into work, and forecasting a run before it starts."""

import itertools
import math
import time
from collections.abc import Callable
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
    Training,
    sentiment_warnings,
    trains_vectors,
)
from textnets.planning.placement import measured_in_place
from textnets.planning.speed import SAMPLE_TEXTS, Speed, measure_speed
from textnets.runs.workspace import Workspace
from textnets.training.plan import Plan, batch_for_bytes
from textnets.training.worker_group import WorkerGroup


def _measuring(workspace: Workspace, settings: Settings) -> Callable[[WorkerGroup], Speed]:
    corpus, source = workspace.request.corpus, workspace.source_of(settings)
    texts = [row.text for row in itertools.islice(corpus.records("train"), SAMPLE_TEXTS)]
    return partial(measure_speed, settings, texts, len(corpus.manifest.labels), source)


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
        # This is only a limit. The run paces itself by its real steps, with their communication.
        # This process stands in for a CPU worker, which would take longer to start than to time.
        timed_on = launcher if launcher.spec.gpus else Here(launcher.spec)
        speed = timed_on.on_one_worker(_measuring(workspace, settings))
        wanted = SPARE_STEPS * speed.training * launcher.spec.most * seconds
    most = MOST_PASSES * _training_size(workspace, settings)[1]
    # A run that has begun never gets a smaller limit. Its time will shorten it where it must.
    step_bytes = record.values["train.batch_size"] * settings.train.seq_length if record else 0
    least = step_bytes * (record.steps or 0) if record else 0
    values = {"train.max_bytes": round(max(min(wanted, most), least))}
    if workspace.request.kind == "train" and not (record or settings.train.batch_size):
        expected = min(wanted / SPARE_STEPS, most)
        values["train.batch_size"] = batch_for_bytes(expected, settings.train.seq_length)
    workspace.space = space.with_values(values)


def forecast(workspace: Workspace, launcher: Launcher, at_once: int = 1) -> Forecast:
    """A sweep's is made from the speed of its first trial."""
    space, spec, budget = workspace.space, launcher.spec, workspace.seconds
    settings, trials = space.settings(space.defaults()), space.num_samples
    spent = time.time() - workspace.request.began  # The real run will have spent this too.
    starting = STARTING_HERE_SECONDS if isinstance(launcher, Here) else STARTING_SECONDS
    cores = spec.cpus * spec.most * at_once
    machines = Machines(spec.most, spec.gpus, cores, at_once, 1, starting, spec.most)
    speed, machines = measured_in_place(
        launcher,
        machines,
        _measuring(workspace, settings),
        times_start=workspace.request.kind == "train",
    )
    rows, size = _training_size(workspace, settings)
    plan = Plan.of(settings, rows, size)
    read = plan.steps * plan.bytes_per_step
    work = Training(speed.training, speed.parameters, plan.batch_size, plan.bytes_per_step, read)
    machines = replace(
        machines,
        trial_speed=machines.speed_of(work) / work.speed,
        starting_seconds=machines.starting_seconds + spent,
    )
    costs, stages = Costs(machines, size), []
    if (features := settings.features) or settings.source_key:
        fitted = min(size, features.fit_bytes) if features and trains_vectors(settings) else 0
        # A source is timed on a whole worker, and a featurizer on one core.
        rate = speed.preparing / (spec.cpus if settings.source_key else 1)
        stages.append(costs.features(size, rate, features.kind if features else None, fitted))
    left = max((budget or math.inf) - sum(stage.seconds for stage in stages), 0)
    if workspace.request.kind == "sweep":
        most = max(left - STARTING_SECONDS, left / 2)
        stages.append(costs.sweep("sweep", trials, read, work.speed, work.parameters, most))
    else:
        stages.append(
            costs.training("train", work, max(left - machines.starting_seconds, left / 2))
        )
    stages[-1] = replace(stages[-1], seconds=min(stages[-1].seconds, left))
    warnings = sentiment_warnings(stages[-1].bytes / trials) if plan.task.unit == "bytes" else []
    warnings += machines.idle_warnings(work)
    return Forecast(sum(stage.seconds for stage in stages), budget, str(spec), stages, warnings)
