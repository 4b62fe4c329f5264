"""Moving models in and out: writing one as a folder, and registering a folder or a run."""

import json
import re

import safetensors.torch
import torch
import torch.nn.functional as F

from textnets import bundle
from textnets.errors import UserError
from textnets.io.outputs import Outputs, files_at
from textnets.io.storage import Location, PathLike
from textnets.models.dictionary.sparse_coder import SparseCoder
from textnets.models.huggingface.network import Pretrained
from textnets.models.lstm.openai_weights import read_openai_weights
from textnets.registry.opening import HUGGING_FACE, open_model
from textnets.runs.record import RunResult

_FILE_NAME = re.compile(
    r"(?i).+\.(onnx|pth?|ckpt|bin|safetensors|gguf|h5|keras|pb|tflite|pkl|pickle|joblib|json|"
    r"zip|tar|t?gz)"
)


@torch.no_grad()
def saelens_files(coder: SparseCoder, metadata: dict[str, str | None]) -> dict[str, bytes]:
    weights = {
        "W_enc": coder.encoder.T / coder.scale,
        "b_enc": coder.bias,
        "threshold": coder.threshold.expand(coder.size),
        "W_dec": F.normalize(coder.decoder) * coder.scale,
        "b_dec": coder.mean,
    }
    config = {
        "architecture": "jumprelu",
        "d_in": len(coder.mean),
        "d_sae": coder.size,
        "dtype": "float32",
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "normalize_activations": "none",
        "metadata": {"sae_lens_version": "6.0.0"} | metadata,
    }
    return {
        "sae_weights.safetensors": safetensors.torch.save(
            {k: x.contiguous() for k, x in weights.items()}
        ),
        "cfg.json": json.dumps(config, indent=1).encode(),
    }


def _saelens_hook(source: bundle.Model | None, site: str) -> dict[str, str | None]:
    """SAELens can read a module's output in a causal transformer. No other site is one."""
    network, layer = source and source.network, re.fullmatch(r"layer\.(\d+)", site)
    if not (isinstance(network, Pretrained) and network.causal and layer):
        return {}
    names = {module: name for name, module in network.transformer.named_modules()}
    hook = names[network.layers[int(layer[1])]]
    return {"hook_name": hook, "model_class_name": "AutoModelForCausalLM"}


def _for_saelens(model: bundle.Model) -> dict[str, bytes]:
    dictionary, source = bundle.dictionary_of(model), model.provenance.source
    name = source.model.removeprefix(HUGGING_FACE) if source else ""
    metadata = {"model_name": name, "hook_name": None, "textnets_site": dictionary.site}
    return saelens_files(dictionary.coder, metadata | _saelens_hook(model.source, dictionary.site))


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


def register(folder: PathLike, name: str | None) -> RunResult:
    """A model's folder, or the best checkpoint in a run's or a sweep's."""
    from textnets.registry.finishing import register_folder, register_run
    from textnets.registry.store import Store, check_name

    location = Location.of(folder)
    if not (location / bundle.DESCRIPTION).is_file():
        if name:
            raise UserError(f"{location} is not a model's folder. A run keeps its own --name.")
        return register_run(folder)
    check_name(name := name or location.name)
    return register_folder(Store.open(), name, open_model(location))


def import_openai(folder: PathLike, name: str) -> RunResult:
    from textnets.registry.publishing import register_alone
    from textnets.registry.store import Store, check_name

    check_name(name)
    weights = Location.of(folder)
    model = bundle.Model(
        *read_openai_weights(lambda file: (weights / file).read_bytes(), str(weights))
    )
    return register_alone(Store.open(), name, model, "import-openai")
