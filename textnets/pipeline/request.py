"""What a user asks of a pipeline."""

from dataclasses import dataclass
from typing import NamedTuple

from textnets.io.storage import Location
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.recipes import Recipes
from textnets.runs.workers import WorkerRequest


class ModelNames(NamedTuple):
    lm: str
    classifier: str
    dictionary: str
    themes: str


@dataclass(frozen=True)
class PipelineRequest:
    inputs: Inputs
    out: Location
    names: ModelNames
    recipes: Recipes
    workers: WorkerRequest
    storage: Location
    seconds: float | None
    themes_encoder: str | None = None
    overwrite: bool = False
    can_raise_time: bool = True  # The demo has no such option.
    is_synthetic: bool | None = None  # Only the demo says whether it made up its texts.
