"""What MLflow runs to load a registered model. Each model carries this file, and textnets."""

from pathlib import Path
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from textnets.bundle import from_folder, task_of
from textnets.errors import UserError
from textnets.io.tables import texts_of


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = from_folder(Path(context.artifacts["model"]))

    # MLflow passes any input on untouched under this hint. For list[str] it keeps a first column.
    def predict(  # type: ignore[override]
        self, model_input: np.ndarray, params: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        model = self.model
        try:
            texts = texts_of(model_input, known=model._columns, allow_missing=bool(model.labels))
            return task_of(model).answers(model, texts, **(params or {}) if model.labels else {})
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(Served())
