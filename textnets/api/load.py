"""Loading a model in Python."""

from dataclasses import replace

from textnets.bundle import Model
from textnets.io.storage import PathLike
from textnets.registry.opening import open_model


def load(model: PathLike) -> Model:
    """Opens NAME (its champion), NAME@alias, NAME/3, a models:/ URI, an exported folder, or a
    Hugging Face model as hf:ORG/NAME or hf:FOLDER. A folder needs neither Ray nor MLflow.
    """
    return replace(open_model(model), registered=None)
