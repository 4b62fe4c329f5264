"""For `train` and `tune`: turning `--time` into work, and forecasting a run before it starts."""

import itertools
from functools import partial

from textnets.cluster.launch import Launcher
from textnets.models.settings import BUDGET_KEYS, Settings
from textnets.runs.forecast import (
    FEATURE_BYTES,
    MOST_PASSES,
    SPARE_STEPS,
    STARTING_SECONDS,
    Forecast,
    StageForecast,
    checkpoint_bytes,
    sentiment_warnings,
    trains_vectors,
    trial_seconds,
    word_vector_seconds,
)
from textnets.runs.workspace import Workspace
from textnets.training.plan import Plan
from textnets.training.speed import SAMPLE_TEXTS, Speed, measure_speed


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
        rate = _speed(workspace, launcher, settings).training * launcher.spec.most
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
    stages = []
    if (features := settings.features) or settings.source_key:
        cores = spec.cpus * spec.most * at_once
        seconds = size / speed.preparing
        if features and trains_vectors(settings):
            seconds += word_vector_seconds(min(size, features.fit_bytes), cores)
        stored = round(size * FEATURE_BYTES[features.kind]) if features else 0
        stages.append(StageForecast("features", seconds, 0, size, 1, storage_bytes=stored))
    plan, rate = Plan.of(settings, rows, size), speed.training * spec.most
    stretch = 1 / trial_seconds(1, trials, at_once)
    seconds = STARTING_SECONDS + plan.steps * plan.bytes_per_step / rate * stretch
    if budget:
        seconds = min(seconds, max(budget - sum(stage.seconds for stage in stages), 0))
    side_by_side, is_sweep = min(at_once, trials), workspace.request.kind == "sweep"
    read = round(max(seconds - STARTING_SECONDS, seconds / 2) * rate * side_by_side)
    stages.append(
        StageForecast(
            "sweep" if is_sweep else "train",
            seconds,
            trials if is_sweep else 0,
            read,
            read / size,
            seconds / 3600 * spec.gpus * spec.most * side_by_side,
            checkpoint_bytes(speed.parameters) * trials,
        )
    )
    warnings = sentiment_warnings(read / trials) if settings.task.unit == "bytes" else []
    return Forecast(sum(stage.seconds for stage in stages), budget, str(spec), stages, warnings)
