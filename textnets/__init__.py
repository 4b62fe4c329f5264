"""Train, sweep, register and probe text models on Ray.

The public interface is the names in `__all__`. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textnets.errors import UserError
from textnets.idle_threads import shorten_spinning

if TYPE_CHECKING:
    from textnets.api.estimator import TextClassifier
    from textnets.api.evaluate import evaluate
    from textnets.api.load import load
    from textnets.api.predict import embed, predict
    from textnets.api.prepare import prepare
    from textnets.api.probe import probe
    from textnets.api.themes import themes
    from textnets.api.train import train, tune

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
# Every other name is in the module of that name.
_MODULES = {"TextClassifier": "estimator", "embed": "predict", "tune": "train"}


# Imported on first use, so that `import textnets` loads neither torch, Ray nor MLflow.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'textnets' has no attribute {name!r}")
    from textnets.io.numpy_values import with_plain_scalars

    member = getattr(import_module(f"textnets.api.{_MODULES.get(name, name)}"), name)
    if not isinstance(member, type):
        member = with_plain_scalars(member)
        member.__module__ = __name__  # Pickle looks for a function where this says that it is.
    globals()[name] = member
    return member


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
