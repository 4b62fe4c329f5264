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


def _seconds(gradients: Gradients) -> float:
    with _undoing(gradients):
        start = time.perf_counter()
        for number in range(TIMED_STEPS):
            gradients.compute(gradients.objective.model, number).item()  # waits for the GPU
        return time.perf_counter() - start


def fastest_correct_implementation(gradients: Gradients) -> ImplementationChoice:
    """Drops those that fail or disagree, races the rest, and leaves the winner in use."""
    model = gradients.objective.model
    default, *others = model.implementations(gradients.group.device)
    expected = trace_two_steps(gradients, default)
    seconds, rejected = {default: _seconds(gradients)}, {}
    for implementation in others:
        try:
            error, where = worst_difference(trace_two_steps(gradients, implementation), expected)
            if not error < TOLERANCE:
                raise ArithmeticError(
                    f"{where} differs from the default implementation's by {error:.1%}"
                )
            seconds[implementation] = _seconds(gradients)
        except Exception as failure:  # a compiler or driver can fail in any way
            rejected[implementation] = str(failure)
    fastest = min(seconds, key=seconds.__getitem__)
    trace_two_steps(gradients, fastest)  # a CUDA graph must be captured before DDP begins
    return ImplementationChoice(fastest, rejected)


def choose_implementation(gradients: Gradients) -> ImplementationChoice:
    with gradients.group.autocast():  # The best one depends on the precision.
        implementations = gradients.objective.model.implementations(gradients.group.device)
    # On a CPU never by timing: a resumed run must repeat the first one's arithmetic.
    if len(implementations) == 1 or gradients.group.device.type == "cpu":
        gradients.objective.model.use_implementation(implementations[0])
        return ImplementationChoice(implementations[0])
    return fastest_correct_implementation(gradients)


@dataclass(frozen=True)
class Hardware:
    workers: int
    nodes: int
    device: str
    precision: str
    kernel_path: str  # the implementation, under the name that users see
    rejected_implementations: dict[str, str]  # each with the reason

    @classmethod
    def of(cls, group: WorkerGroup, choice: ImplementationChoice) -> "Hardware":
        own = group.node, device_name(group.device), choice
        nodes, devices, choices = zip(*group.from_each(own), strict=True)
        return cls(
            workers=group.size,
            nodes=len(set(nodes)),
            device=" + ".join(dict.fromkeys(devices)),
            precision=str(group.dtype).removeprefix("torch."),
            kernel_path=" + ".join(dict.fromkeys(c.name for c in choices)),
            rejected_implementations={
                name: why for c in choices for name, why in c.rejected.items()
            },
        )

    @property
    def tags(self) -> dict[str, str]:
        names = ("workers", "nodes", "device", "precision", "kernel_path")
        return {name: str(getattr(self, name)) for name in names}

    def announce(self, subject: str) -> None:
        facts = ", ".join(f"{name.replace('_', ' ')}: {x}" for name, x in self.tags.items())
        logger.info("%s runs on %s.", subject, facts)
        for name, reason in self.rejected_implementations.items():
            logger.warning("Not using the implementation %r: %s", name, reason)
