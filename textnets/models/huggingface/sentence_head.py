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


def _at(x: Tensor, token: Tensor) -> Tensor:
    return x.take_along_dim(token[..., None], 1)[:, 0]


def _mean(x: Tensor, weights: Tensor) -> Tensor:
    return (weights.mT @ x)[:, 0] / weights.sum(1).clamp(min=1e-9)


def _places(mask: Tensor) -> Tensor:
    return mask * torch.ones_like(mask).cumsum(1)


def _poolings(config: Json) -> list[str]:
    flags = zip(POOLINGS, _FLAGS.split(), strict=True)
    modes = config.get("pooling_mode") or [m for m, x in flags if config.get(f"pooling_mode_{x}")]
    return [modes] if isinstance(modes, str) else modes or ["mean"]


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
        def config(*path: str) -> Json:
            return json.loads(read_file(str(PurePosixPath(*path))) or "{}")

        if not (listed := read_file("modules.json")):
            return None
        own, shared = (
            config("sentence_bert_config.json"),
            config("config_sentence_transformers.json"),
        )
        head = cls(
            prompt=(shared.get("prompts") or {}).get(shared.get("default_prompt_name")) or "",
            max_tokens=own.get("max_seq_length"),
            lower_case=own.get("do_lower_case", False),
            width=shared.get("truncate_dim"),
        )
        for module in json.loads(listed)[1:]:
            kind, path = module["type"].rpartition(".")[2], module["path"]
            if kind == NORMALIZE:
                head.steps.append(NORMALIZE)
            elif kind == "Pooling" and (pooling := config(path, "config.json")):
                head.poolings = _poolings(pooling)
                head.pools_prompt = pooling.get("include_prompt", True)
            elif not (
                kind == "Dense"
                and head._add_dense(
                    config(path, "config.json"), read_file(f"{path}/model.safetensors")
                )
            ):
                head.unsupported = f"its module {path} is of an unknown kind, or lacks a file"
        return head

    def _add_dense(self, config: Json, weights: bytes | None) -> bool:
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        if not (config and weights) or activation not in ACTIVATIONS or config.get("use_residual"):
            return False
        for name, weight in safetensors.torch.load(weights).items():
            self.weights[f"{len(self.steps)}.{name}"] = weight.float()
        self.steps.append(activation)
        return True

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
