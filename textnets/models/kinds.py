"""A kind of model as one record. Any file in or below this folder may list its own as `KINDS`."""

import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import torch

from textnets import models
from textnets.errors import UserError, suggest
from textnets.features.featurizer import Featurizer
from textnets.models.network import Network
from textnets.models.probeable import Probeable
from textnets.models.tasks import Task


class ModelSettings(Protocol):
    """A frozen dataclass, whose fields are the `model.*` settings."""

    @property
    def kind(self) -> str: ...


@dataclass(frozen=True)
class Estimator:
    """A scikit-learn model that learns in place of gradient descent, on one CPU worker."""

    build: Callable[[Any], Any]  # from the settings
    carried: tuple[str, ...]  # the attributes that `partial_fit` takes from batch to batch
    weights: Callable[[Any], tuple[np.ndarray, np.ndarray]]  # and biases, for the network
    counts_rows: bool = False  # so it must see each one once


def epochs_for_size(_settings: Any, rows: int, _bytes: int) -> float:
    return min(max(1000 / math.sqrt(rows), 2), 40)


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    settings: type[Any]
    build: Callable[[Any, Any, int], Network]  # from settings, inputs and number of classes
    task: Task
    reads: tuple[str, ...]  # the values of `features.kind` that it takes; none for raw text
    has_source: bool = False  # its inputs are the model in `model.source`, and not a featurizer
    trainable: bool = True
    recipe: Mapping[str, Any] = field(default_factory=dict)  # its defaults, by dotted key
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # further recipes
    default_lr: Callable[[Any, str], float] = lambda _settings, _optimizer: 3e-3
    default_epochs: Callable[[Any, int, int], float] = epochs_for_size
    keys_beside_weights: tuple[str, ...] = ()  # `model.*` settings that a parent does not fix
    estimator: Estimator | None = None
    # From the network, its inputs, and a function that builds the network untrained.
    probeable: Callable[[Any, Any, Callable[[], Any]], Probeable] | None = None
    predicts_on_gpu: bool = False  # whether that pays
    # Whether a CPU times its implementations and precisions. It must learn as well in bf16.
    is_timed_on_cpu: bool = False
    # For a network whose files also give its shape, so that it cannot be built first.
    from_files: Callable[[Mapping[str, bytes]], Network] | None = None
    requires: tuple[str, ...] = ()  # packages that it needs to run, besides torch
    # `doctor` trains with the first, which only shrink it, and compares gradients with the second.
    small_settings: Mapping[str, Any] = field(default_factory=dict)
    doctor_settings: Mapping[str, Any] = field(default_factory=dict)


@cache
def all_kinds() -> dict[str, Kind]:
    modules = (
        import_module(file.name)
        for file in pkgutil.walk_packages(models.__path__, f"{models.__name__}.")
    )
    return {kind.name: kind for module in modules for kind in getattr(module, "KINDS", ())}


def recipes() -> dict[str, Kind]:
    return {name: kind for name, kind in all_kinds().items() if kind.trainable}


def kind_named(name: str) -> Kind:
    if name not in all_kinds():
        raise UserError(f"This textnets has no model {name}. {suggest(name, all_kinds())}")
    return all_kinds()[name]


def setting_names(kind: str) -> list[str]:
    return [setting.name for setting in fields(kind_named(kind).settings)]


def build_model(
    settings: ModelSettings, inputs: Featurizer | Probeable | None, classes: int, seed: int
) -> Network:
    """An untrained model whose weights depend on `seed` alone."""
    kind = kind_named(settings.kind)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return kind.build(settings, inputs, classes)
