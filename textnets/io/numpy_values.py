"""NumPy's numbers as Python's own, which JSON, torch and the settings' checks all accept."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def plain_scalar(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # np.float32(0.1).item() is 0.10000000149.
    return value.item() if isinstance(value, np.generic) else value


def plain_setting(value: Any) -> Any:
    """A sweep's setting may also be an array of choices, or a mapping that holds a range."""
    if isinstance(value, Mapping):
        return {key: plain_setting(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and not value.ndim:
        return plain_scalar(value[()])
    if isinstance(value, list | np.ndarray):
        return list(map(plain_setting, value))
    return tuple(map(plain_setting, value)) if isinstance(value, tuple) else plain_scalar(value)


def with_plain_scalars(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Tables and arrays of the user's data pass untouched."""

    @functools.wraps(function)
    def call(*positional: Any, **named: Any) -> Returned:
        named = {name: plain_scalar(value) for name, value in named.items()}
        return function(*map(plain_scalar, positional), **named)

    return call
