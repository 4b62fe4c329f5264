"""What MLflow runs to load a registered model. Each model carries this file, and textnets."""

from pathlib import Path

from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

from textnets.bundle import from_folder, task_of
from textnets.errors import UserError
from textnets.io.tables import texts_of


class Served(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.model = from_folder(Path(context.artifacts["model"]))

    # Without type hints, which would make MLflow reduce a table to its first column.
    def predict(self, context, model_input, params=None):  # type: ignore[no-untyped-def]
        try:
            return task_of(self.model).answers(self.model, texts_of(model_input))
        except UserError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None


set_model(Served())
