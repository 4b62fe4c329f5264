"""Terms that a run adds to its task's loss. Any file in this folder may list its own `LOSS_TERMS`.

The setting `loss.NAME` is a term's weight, and a run without that setting leaves the term out.
"""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from torch import Tensor

from textnets.models.network import Network
from textnets.models.tasks import Task


@dataclass(frozen=True)
class Batch:
    """One worker's rows of a batch, and what the network made of them."""

    inputs: Sequence[Tensor]
    targets: Tensor
    outputs: Tensor
    sites: Mapping[str, Tensor]  # the units that the last layer read, under the probe's name


@dataclass(frozen=True)
class LossTerm:
    name: str
    tasks: tuple[Task, ...]  # that it applies to
    compute: Callable[[Network, Batch], Tensor]  # summed over the batch, as the task's loss is


@cache
def all_loss_terms() -> dict[str, LossTerm]:
    modules = (import_module(file.name) for file in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {term.name: term for module in modules for term in module.LOSS_TERMS}
