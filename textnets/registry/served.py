"""What MLflow runs to load a registered model. Each model carries this file, and textnets."""

from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from textnets.bundle import from_folder, task_of


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = from_folder(Path(context.artifacts["model"]))

    def predict(  # type: ignore[override]
        self, model_input: list[str], params: dict[str, Any] | None = None
    ) -> list[dict[str, str | float]]:
        return task_of(self.model).answers(self.model, model_input)


set_model(Served())
