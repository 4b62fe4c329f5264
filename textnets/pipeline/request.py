"""What a user asks of a pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass

from textnets.io.storage import Location
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.planner import Stage
from textnets.pipeline.recipes import Recipes
from textnets.runs.folder import RunFolder
from textnets.runs.workers import WorkerRequest


@dataclass(frozen=True)
class PipelineRequest:
    inputs: Inputs
    out: Location
    name: str
    recipes: Recipes
    workers: WorkerRequest
    storage: Location
    seconds: float | None
    themes_encoder: str | None = None
    overwrite: bool = False
    can_raise_time: bool = True  # The demo has no such option.
    is_synthetic: bool | None = None  # Only the demo says whether it made up its texts.
    lm_ending: str = "lm"

    def model_name(self, ending: str) -> str:
        return f"{self.name}-{self.lm_ending if ending == 'lm' else ending}"

    def latest_run(self, stage: Stage) -> RunFolder | None:
        assert stage.trains
        return RunFolder.latest(self.storage, self.model_name(stage.trains[1]), stage.trains[0])

    def source_of(self, stage: Stage, models: Mapping[str, str]) -> str | None:
        """Returns the model that a stage reads: "" if it reads none, None if that is not made."""
        if stage.reads_encoder and self.themes_encoder:
            return self.themes_encoder
        return models.get(stage.needs) if stage.needs else ""
