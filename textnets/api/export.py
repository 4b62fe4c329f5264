"""Writing a model as a folder."""

import re

from textnets import bundle
from textnets.errors import UserError
from textnets.io.outputs import Outputs, files_at
from textnets.io.storage import Location, PathLike
from textnets.models.dictionary.saelens import saelens_files
from textnets.registry.opening import HUGGING_FACE, open_model

_FILE_NAME = re.compile(
    r"(?i).+\.(onnx|pth?|ckpt|bin|safetensors|gguf|h5|keras|pb|tflite|pkl|pickle|joblib|json|"
    r"zip|tar|t?gz)"
)


def _for_saelens(model: bundle.Model) -> dict[str, bytes]:
    dictionary, source = bundle.dictionary_of(model), model.provenance.source
    name = source.model.removeprefix(HUGGING_FACE) if source else ""
    return saelens_files(dictionary.coder, name, dictionary.site)


def export(
    model: PathLike | bundle.Model, out: PathLike, overwrite: bool, format: str = "textnets"
) -> dict[str, str]:
    folder = Location.of(out)
    if _FILE_NAME.fullmatch(folder.name):
        raise UserError(
            f"{folder.name} promises a file of another format. A model is written as a folder of "
            "JSON and safetensors, which only textnets runs, since its handling of text is part "
            "of it. Give a name without that ending, or serve the model through MLflow."
        )
    opened = open_model(model)
    if format == "saelens":
        files = _for_saelens(opened)
    else:
        files = bundle.learned_file(opened) | bundle.to_files(opened)
    is_stored = not (opened.registered or isinstance(model, bundle.Model))
    inputs = files_at(str(model).removeprefix(HUGGING_FACE) if is_stored else None)
    Outputs.claim(folder, files, overwrite, inputs).write(files)
    return {"model": opened.name, "out": str(folder)}
