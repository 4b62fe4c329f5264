"""Choosing the precision and the implementation on a CPU, by timing them.

A machine remembers its times, so that a seeded run makes the same choice, and repeats exactly.
"""

import json
import math
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import torch
from platformdirs import user_cache_path

from textnets import __version__
from textnets.io.storage import cache_key
from textnets.kernels.compiled.library import uses_amx, uses_compiled, uses_int16
from textnets.kernels.precision import cpu_has_bf16
from textnets.kernels.window import INT16
from textnets.models.settings import Settings
from textnets.training.objectives import Gradients, Objective
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

DTYPES = {"float32": torch.float32, "int16": torch.float32, "bf16": torch.bfloat16}
LEAST_PARAMETERS = 100_000  # A smaller network's step is too short to time, and to matter.
MOST_ROWS, LEAST_ROUNDS, MOST_ROUNDS, ENOUGH_SECONDS = 32, 2, 5, 1.0  # The first round warms up.
HOPELESS = 1.5  # times the best time
MARGIN = 0.95  # A later candidate must take less than this share of an earlier one's time.
Times = dict[str, dict[str, float]]  # seconds, by precision and then by implementation
Build = Callable[[Plan, WorkerGroup], Objective]


def _step_seconds(gradients: Gradients, implementation: str) -> float:
    model = gradients.objective.model
    model.use_implementation(implementation)
    began = time.perf_counter()
    gradients.compute(model, 0)
    return time.perf_counter() - began


def _race(objective: Objective, group: WorkerGroup, precisions: list[str]) -> Times:
    """The candidates take turns, so that a passing disturbance does not decide."""
    each = {x: Gradients(objective, objective.plan, group.computing(DTYPES[x])) for x in precisions}
    times: Times = {}
    for precision, gradients in each.items():
        with gradients.group.autocast():
            names = objective.model.implementations(group.device)
        if own_names := [x for x in names if (x == INT16) == (precision == "int16")]:
            times[precision] = dict.fromkeys(own_names, math.inf)
    began = time.perf_counter()
    for number in range(MOST_ROUNDS):
        best = min((min(own.values()) for own in times.values()), default=0)
        for precision, own in times.items():
            for name, seconds in own.items():
                if number < LEAST_ROUNDS or seconds < HOPELESS * best:
                    own[name] = min(seconds, _step_seconds(each[precision], name))
        if number >= LEAST_ROUNDS and time.perf_counter() - began > ENOUGH_SECONDS:
            break
    return times


def _record_of(settings: Settings, plan: Plan, precisions: list[str]) -> Path:
    machine = platform.node(), torch.get_num_threads(), uses_compiled(), uses_amx()
    work = repr(settings.model), repr(settings.features), plan.batch_size, plan.settings.seq_length
    key = cache_key([__version__, torch.__version__, precisions, *machine, *work])
    return user_cache_path("textnets") / "step-times" / f"{key}.json"


def _remember(record: Path, times: Times) -> Times:
    """The first writer's times stand, since workers of one machine may race side by side."""
    with suppress(OSError):
        record.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=record.parent) as file:
            json.dump(times, file)
            file.flush()
            record.hardlink_to(file.name)
    return json.loads(record.read_bytes()) if record.is_file() else times


def _times(
    settings: Settings, plan: Plan, build: Build, group: WorkerGroup, precisions: list[str]
) -> Times:
    """Is empty for a network that is not worth timing."""
    rows = min(plan.micro_batch_size, -(-plan.batch_size // group.size))
    plan, alone = replace(plan, batch_size=min(rows, MOST_ROWS)), group.alone()
    if (record := _record_of(settings, plan, precisions)).is_file():
        return json.loads(record.read_bytes())
    objective = build(plan, alone)
    is_small = sum(weight.numel() for weight in objective.model.parameters()) < LEAST_PARAMETERS
    if is_small and precisions != ["int16"]:  # Unlike the others, that needs its implementation.
        return {}
    return _remember(record, _race(objective, alone, precisions))


def _fastest(seconds: dict[str, float]) -> str:
    best, *others = seconds
    for name in others:
        best = name if seconds[name] < MARGIN * seconds[best] else best
    return best


def at_its_fastest(
    group: WorkerGroup, settings: Settings, plan: Plan, build: Build, precision: str | None = None
) -> WorkerGroup:
    """Returns the workers with one precision for all, and each CPU's own best implementation."""
    precision = precision or settings.train.precision
    untimed = group.computing(DTYPES.get(precision, group.dtype))
    if group.device.type != "cpu" or not settings.kind.is_timed_on_cpu:
        return untimed
    has = {"float32": True, "int16": uses_int16(), "bf16": cpu_has_bf16()}
    everyone_has = group.from_each(has)
    offered = [x for x in DTYPES if all(own[x] for own in everyone_has)]
    if precision == "int16" and precision not in offered:
        precision = "float32"
    precisions = offered if precision == "auto" else [precision]
    everyones = group.from_each(mine := _times(settings, plan, build, group, precisions))
    if not mine:
        return untimed
    # A step waits for the slowest worker.
    precision = _fastest({x: max(min(own[x].values()) for own in everyones) for x in mine})
    return group.computing(DTYPES[precision], _fastest(mine[precision]))
