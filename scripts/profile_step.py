"""Shows where a training step's time goes, by operator.

python scripts/profile_step.py RECIPE [KEY=VALUE]...
"""

import sys
from functools import partial

import torch

from textnets.bench.workloads import BYTES, ROWS, WORKLOADS
from textnets.config.recipes import load_settings, parse_overrides
from textnets.process_settings import keep_freed_memory
from textnets.training.cpu_race import at_its_fastest
from textnets.training.learner import GradientLearner
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

keep_freed_memory()
settings = load_settings(sys.argv[1], parse_overrides(sys.argv[2:]))
plan = Plan.of(settings, ROWS, BYTES)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
build = partial(WORKLOADS["densenet" if settings.features else "lstm"].objective, settings)
group = at_its_fastest(WorkerGroup(device), settings, plan, build)
learner = GradientLearner(build(plan, group), plan, group)
learner.step(0)
with torch.profiler.profile() as profile:
    for number in range(1, 4):
        learner.step(number)
column = "self_device_time_total" if group.device.type == "cuda" else "self_cpu_time_total"
print(profile.key_averages().table(sort_by=column, row_limit=16))
