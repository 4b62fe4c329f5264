"""What a run really runs on: the implementation that works and is fastest, and its devices."""

import copy
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from textnets.kernels.devices import device_name
from textnets.kernels.precision import relative_error
from textnets.training.objectives import Gradients
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

TOLERANCE = 2e-2  # of bf16
TIMED_STEPS = 3
Trace = dict[str, Tensor]


@dataclass(frozen=True)
class ImplementationChoice:
    name: str
    rejected: dict[str, str] = field(default_factory=dict)  # each with the reason


@contextmanager
def _undoing(gradients: Gradients) -> Iterator[None]:
    objective = gradients.objective
    weights, carried = copy.deepcopy(objective.model.state_dict()), objective.snapshot()
    try:
        yield
    finally:
        objective.model.zero_grad()
        objective.model.load_state_dict(weights)
        objective.restore(carried)


def trace_two_steps(gradients: Gradients, implementation: str) -> Trace:
    """The run's own first losses and gradients: its batches, precision and micro-batches."""
    model, trace = gradients.objective.model, {}
    model.use_implementation(implementation)
    with _undoing(gradients):
        for number in range(2):
            trace[f"the loss in step {number + 1}"] = gradients.compute(model, number)
            for name, parameter in model.named_parameters():
                assert parameter.grad is not None, f"{name} has no gradient"
                trace[f"the gradient of {name} in step {number + 1}"] = parameter.grad.clone()
                # In place of the optimiser, which would blow rounding up into different weights.
                parameter.data.mul_(0.9)
    return trace


def worst_difference(found: Mapping[str, Tensor], expected: Trace) -> tuple[float, str]:
    """The largest relative error, and what has it."""
    errors = torch.tensor([relative_error(found[name], x) for name, x in expected.items()])
    return float(errors.max()), list(expected)[int(errors.argmax())]  # NaN wins both


def step_seconds(gradients: Gradients) -> float:
    """Times this worker alone, and leaves the model as it was."""
    with _undoing(gradients):
        start = time.perf_counter()
        for number in range(TIMED_STEPS):
            gradients.compute(gradients.objective.model, number).item()  # waits for the GPU
        return (time.perf_counter() - start) / TIMED_STEPS


def fastest_correct_implementation(gradients: Gradients) -> ImplementationChoice:
    """Drops those that fail or disagree, races the rest, and leaves the winner in use."""
    model = gradients.objective.model
    default, *others = model.implementations(gradients.group.device)
    expected = trace_two_steps(gradients, default)
    seconds, rejected = {default: step_seconds(gradients)}, {}
    for implementation in others:
        try:
            error, where = worst_difference(trace_two_steps(gradients, implementation), expected)
            if not error < TOLERANCE:
                raise ArithmeticError(
                    f"{where} differs from the default implementation's by {error:.1%}"
                )
            seconds[implementation] = step_seconds(gradients)
        except Exception as failure:  # a compiler or driver can fail in any way
            rejected[implementation] = str(failure)
    fastest = min(seconds, key=seconds.__getitem__)
    trace_two_steps(gradients, fastest)  # a CUDA graph must be captured before DDP begins
    return ImplementationChoice(fastest, rejected)


def choose_implementation(gradients: Gradients) -> ImplementationChoice:
    """`cpu_race.py` has chosen for a CPU already, together with the precision."""
    model, group = gradients.objective.model, gradients.group
    with group.autocast():  # Not every one has every precision.
        offered = model.implementations(group.device)
    if len(offered) > 1 and group.device.type != "cpu":
        return fastest_correct_implementation(gradients)
    name = next((own for own in offered if own == group.implementation), offered[0])
    model.use_implementation(name)
    return ImplementationChoice(name)


@dataclass(frozen=True)
class Hardware:
    workers: int
    nodes: int
    device: str
    precision: str
    kernel_path: str  # the implementation, under the name that users see
    rejected_implementations: dict[str, str]  # each with the reason
    local_steps: int = 1  # that each node takes between two outer steps. One means DDP.

    @classmethod
    def of(cls, group: WorkerGroup, choice: ImplementationChoice, local_steps: int) -> "Hardware":
        devices, choices = zip(*group.from_each((device_name(group.device), choice)), strict=True)
        return cls(
            workers=group.size,
            nodes=group.nodes,
            local_steps=local_steps,
            device=" + ".join(dict.fromkeys(devices)),
            precision=group.precision,
            kernel_path=" + ".join(dict.fromkeys(c.name for c in choices)),
            rejected_implementations={
                name: why for c in choices for name, why in c.rejected.items()
            },
        )

    @property
    def tags(self) -> dict[str, str]:
        names: tuple[str, ...] = ("workers", "nodes", "device", "precision", "kernel_path")
        names += ("local_steps",) if self.nodes > 1 else ()
        return {name: str(getattr(self, name)) for name in names}

    def announce(self, subject: str) -> None:
        facts = ", ".join(f"{name.replace('_', ' ')}: {x}" for name, x in self.tags.items())
        logger.info("%s runs on %s.", subject, facts)
        for name, reason in self.rejected_implementations.items():
            logger.warning("Not using the implementation %r: %s", name, reason)
