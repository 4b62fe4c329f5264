"""What a model's sentence-transformers files say comes after the transformer.

The library itself is not used, because it runs code and loads pickles that a model names, and
every served model would need it. The tests compare the two.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import PurePosixPath

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.records import Json

FILES = ("sentence.json", "sentence.safetensors")
NORMALIZE = "Normalize"
ReadFile = Callable[[str], bytes | None]

# Each takes (texts, tokens, units) and a mask of (texts, tokens, 1), which is padded on the right.
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda x, mask: _at(x, mask.argmax(1)),
    "max": lambda x, mask: x.masked_fill(mask == 0, -torch.inf).amax(1),
    "mean": lambda x, mask: _mean(x, mask),
    "mean_sqrt_len_tokens": lambda x, mask: _mean(x, mask) * mask.sum(1).sqrt(),
    "weightedmean": lambda x, mask: _mean(x, _places(mask)),
    "lasttoken": lambda x, mask: _at(x, _places(mask).argmax(1)),
}
# Older files have a flag for each pooling, in the same order.
_FLAGS = "cls_token max_tokens mean_tokens mean_sqrt_len_tokens weightedmean_tokens lasttoken"
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")
NEEDS_CHAT_TEMPLATE = "it needs a chat template"

# The library reads the transformer's options from the first of these files that a model has.
_OPTION_FILES = [
    f"sentence_{family}_config.json"
    for family in ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
]
# These options are followed here, or matter only to speed or to `encode_query` and its like.
_FREE_OPTIONS = (
    "max_seq_length",
    "do_lower_case",
    "unpad_inputs",
    "backend",
    "query_length",
    "document_length",
    "query_expansion",
)
_USUAL_OPTIONS = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
}


class _Unsupported(Exception):
    """Says why a model's vector cannot be computed here."""


def _at(x: Tensor, token: Tensor) -> Tensor:
    return x.take_along_dim(token[..., None], 1)[:, 0]


def _mean(x: Tensor, weights: Tensor) -> Tensor:
    return (weights.mT @ x)[:, 0] / weights.sum(1).clamp(min=1e-9)


def _places(mask: Tensor) -> Tensor:
    return mask * torch.ones_like(mask).cumsum(1)


def _poolings(config: Json) -> list[str]:
    flags = zip(POOLINGS, _FLAGS.split(), strict=True)
    modes = config.get("pooling_mode") or [m for m, x in flags if config.get(f"pooling_mode_{x}")]
    poolings = [modes] if isinstance(modes, str) else modes or ["mean"]
    if not set(poolings) <= set(POOLINGS):
        raise _Unsupported(f"its pooling, {modes}, is of an unknown kind")
    return poolings


def _config(read_file: ReadFile, *path: str) -> Json:
    return json.loads(read_file(str(PurePosixPath(*path))) or "{}")


def _kind(module: Json) -> str:
    """Returns the name of the module's class, which is in full unless it is the library's."""
    name = module["type"]
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _require_usual_options(options: Json) -> None:
    """An option that is unknown here may change the vector, so it is refused too."""
    if "message" in (options.get("modality_config") or {}):
        raise _Unsupported(NEEDS_CHAT_TEMPLATE)
    for name, value in options.items():
        if isinstance(value, dict):
            value.pop("trust_remote_code", None)  # The library ignores this wish as well.
        if name not in _FREE_OPTIONS and value not in (None, {}, _USUAL_OPTIONS.get(name)):
            raise _Unsupported(f"its configuration sets {name} to {json.dumps(value)}")


@dataclass
class SentenceHead:
    """The defaults are the library's for a model without such files."""

    poolings: list[str] = field(default_factory=lambda: ["mean"])
    pools_prompt: bool = True
    steps: list[str] = field(default_factory=list)  # a dense module's activation, or NORMALIZE
    prompt: str = ""
    max_tokens: int | None = None
    lower_case: bool = False
    width: int | None = None  # that the vector is cut to
    unsupported: str | None = None  # why the vector cannot be computed
    weights: dict[str, Tensor] = field(default_factory=dict)  # by a step's number and their name

    @classmethod
    def read(cls, read_file: ReadFile) -> "SentenceHead | None":
        if not (listed := read_file("modules.json")):
            return None
        own = next(filter(None, (_config(read_file, name) for name in _OPTION_FILES)), {})
        shared = _config(read_file, "config_sentence_transformers.json")
        head = cls(
            prompt=(shared.get("prompts") or {}).get(shared.get("default_prompt_name")) or "",
            max_tokens=own.get("max_seq_length"),
            lower_case=own.get("do_lower_case", False),
            width=shared.get("truncate_dim"),
        )
        try:
            if shared.get("model_type", "SentenceTransformer") != "SentenceTransformer":
                raise _Unsupported(f"it is a {shared['model_type']}")
            if read_file("adapter_config.json"):
                raise _Unsupported("it needs an adapter")
            _require_usual_options(own)
            head._add_modules(json.loads(listed), read_file)
        except _Unsupported as reason:
            head.unsupported = str(reason)
        return head

    def _add_modules(self, modules: list[Json], read_file: ReadFile) -> None:
        if list(map(_kind, modules[:2])) != ["Transformer", "Pooling"]:
            raise _Unsupported("it does not begin with the library's transformer and pooling")
        if PurePosixPath(modules[0]["path"]).parts:
            raise _Unsupported(f"its transformer is in the folder {modules[0]['path']}")
        if not (pooling := _config(read_file, modules[1]["path"], "config.json")):
            raise _Unsupported(f"its module {modules[1]['path']} lacks config.json")
        self.poolings = _poolings(pooling)
        self.pools_prompt = pooling.get("include_prompt", True)
        for module in modules[2:]:
            path = module["path"]
            config = _config(read_file, path, "config.json")
            ends = {config.get("module_input_name"), config.get("module_output_name")}
            if not ends <= {None, "sentence_embedding"}:
                raise _Unsupported(f"its module {path} acts on more than the text's vector")
            if _kind(module) == NORMALIZE:
                self.steps.append(NORMALIZE)
            elif _kind(module) == "Dense":
                self._add_dense(path, config, read_file(f"{path}/model.safetensors"))
            else:
                raise _Unsupported(f"its module {path} is of an unknown kind")

    def _add_dense(self, path: str, config: Json, weights: bytes | None) -> None:
        if not (config and weights):
            raise _Unsupported(f"its module {path} lacks config.json or model.safetensors")
        function = config.get("activation_function", "torch.nn.Tanh")
        activation = function.rpartition(".")[2]
        if not function.startswith("torch.") or activation not in ACTIVATIONS:
            raise _Unsupported(f"its module {path} applies {function}")
        if config.get("use_residual"):
            raise _Unsupported(f"its module {path} has a residual connection")
        for name, weight in safetensors.torch.load(weights).items():
            self.weights[f"{len(self.steps)}.{name}"] = weight.float()
        self.steps.append(activation)

    def files(self) -> dict[str, bytes]:
        described = json.dumps(asdict(self) | {"weights": None}).encode()
        return dict(zip(FILES, (described, safetensors.torch.save(self.weights)), strict=True))

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "SentenceHead | None":
        if FILES[0] not in files:
            return None
        weights = safetensors.torch.load(files[FILES[1]])
        return cls(**json.loads(files[FILES[0]]) | {"weights": weights})

    def __call__(self, tokens: Tensor, mask: Tensor) -> Tensor:
        x = torch.cat([POOLINGS[name](tokens, mask[..., None]) for name in self.poolings], 1).cpu()
        for number, step in enumerate(self.steps):
            if step == NORMALIZE:
                x = F.normalize(x)
            else:
                weight, bias = self.weights[f"{number}.linear.weight"], f"{number}.linear.bias"
                x = getattr(nn, step)()(F.linear(x, weight, self.weights.get(bias)))
        return x[:, : self.width]
