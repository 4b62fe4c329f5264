"""Train, sweep, register and probe text models on Ray.

The public interface is the names in `__all__`. Every submodule is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textnets.errors import UserError

if TYPE_CHECKING:
    from textnets.api.corpora import prepare
    from textnets.api.loading import load
    from textnets.api.probing import probe
    from textnets.api.training import train
    from textnets.api.tuning import tune

__version__ = "0.1.0"
__all__ = ["UserError", "load", "prepare", "probe", "train", "tune"]

# Imported on first use, so that `import textnets` loads neither torch, Ray nor MLflow.
_MODULES = {
    "load": "loading",
    "prepare": "corpora",
    "probe": "probing",
    "train": "training",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'textnets' has no attribute {name!r}")
    return getattr(import_module(f"textnets.api.{_MODULES[name]}"), name)
