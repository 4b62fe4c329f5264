"""Writing a model as a folder."""

import re

from textnets import bundle
from textnets.errors import UserError
from textnets.io.storage import Location, PathLike, claim_folder, write_together
from textnets.registry.opening import open_model

_FILE_NAME = re.compile(
    r"(?i).+\.(onnx|pth?|ckpt|bin|safetensors|gguf|h5|keras|pb|tflite|pkl|pickle|joblib|json|"
    r"zip|tar|t?gz)"
)


def export(model: PathLike | bundle.Model, out: PathLike, overwrite: bool) -> dict[str, str]:
    folder = Location.of(out)
    if _FILE_NAME.fullmatch(folder.name):
        raise UserError(
            f"{folder.name} promises a file of another format. A model is written as a folder of "
            "JSON and safetensors, which only textnets runs, since its handling of text is part "
            "of it. Give a name without that ending, or serve the model through MLflow."
        )
    opened = open_model(model)
    files = bundle.learned_file(opened.model) | bundle.to_files(opened.model)
    claim_folder(folder, list(files), overwrite)
    write_together(folder, files)
    return {"model": opened.name, "out": str(folder)}
