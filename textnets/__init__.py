"""Train, sweep, register and probe text models on Ray.

The public interface is the names in `__all__`. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textnets.errors import UserError
from textnets.process_settings import shorten_spinning

if TYPE_CHECKING:
    from textnets.commands import (
        embed,
        evaluate,
        load,
        predict,
        prepare,
        probe,
        themes,
        train,
        tune,
    )
    from textnets.estimator import TextClassifier

shorten_spinning()

__version__ = "0.1.0"
__all__ = [
    "TextClassifier",
    "UserError",
    "embed",
    "evaluate",
    "load",
    "predict",
    "prepare",
    "probe",
    "themes",
    "train",
    "tune",
]


# Imported on first use, so that `import textnets` loads neither torch, Ray nor MLflow.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'textnets' has no attribute {name!r}")
    module = "estimator" if name == "TextClassifier" else "commands"
    return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
