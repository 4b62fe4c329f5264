"""What MLflow runs to load a registered model. Each version carries this file and its imports."""

from pathlib import Path
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from textnets.bundle import from_folder, task_of
from textnets.errors import UserError


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = from_folder(Path(context.artifacts["model"]))

    # MLflow passes any input on untouched under this hint. For list[str] it keeps a first column.
    def predict(  # type: ignore[override]
        self, model_input: np.ndarray, params: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        task = task_of(self.model)
        try:
            texts = self.model.texts(model_input, allow_missing=bool(task.predict))
            return task.answers(self.model, texts, **params or {})
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(Served())
