from pathlib import Path

import mlflow.pyfunc

import textnets
from textnets.registry.store import Store


def test_a_version_ships_and_runs_only_the_code_that_it_needs(classifier):
    source = Store.open().client.get_model_version("topics", "1").source
    (package,) = Path(source.removeprefix("file://"), "code").iterdir()
    folders = {path.name for path in package.iterdir() if path.is_dir()} - {"__pycache__"}
    assert folders == {"corpus", "features", "io", "kernels", "models", "registry"}
    assert not (package / "features/fitting").exists() and list(package.rglob("*.c"))
    served = mlflow.pyfunc.load_model(source)
    assert type(served.unwrap_python_model().model).__module__ == f"{package.name}.bundle"
    assert served.predict(["A fine hose."]) == textnets.load("topics/1").predict("A fine hose.")
