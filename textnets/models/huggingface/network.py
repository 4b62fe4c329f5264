"""A Hugging Face language model or text encoder, with its tokenizer. `transformers` is optional."""

import copy
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import nn

from textnets.errors import UserError
from textnets.io.temporary import temporary_folder
from textnets.models.huggingface.sentence_head import NEEDS_CHAT_TEMPLATE, SentenceHead
from textnets.models.network import Network

FILE_PREFIX = "hf."
LONGEST_WINDOW = 1024  # tokens; attention's cost grows with the square


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    try:
        import transformers
    except ImportError:
        raise UserError(
            'Hugging Face models need transformers. In a clone: pip install ".[pretrained]"'
        ) from None
    logs = transformers.utils.logging
    level, bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
    logs.set_verbosity_error()
    logs.disable_progress_bar()
    try:
        yield transformers
    finally:
        logs.set_verbosity(level)
        if bars:
            logs.enable_progress_bar()


def _unsupported(name: str, reason: str) -> UserError:
    return UserError(
        f"hf:{name} is not supported: {reason}. Use a causal language model or a text encoder, "
        "such as hf:distilbert/distilgpt2 or hf:sentence-transformers/all-MiniLM-L6-v2."
    )


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def _down_projection(layer: nn.Module, width: int) -> nn.Module | None:
    """The matrix that reads the MLP's neurons. A mixture of experts has no single one."""

    def shape(module: Any) -> tuple[int, int]:
        if isinstance(module, nn.Linear):
            return module.in_features, module.out_features
        return getattr(module, "nx", 0), getattr(module, "nf", 0)  # GPT-2's own linear layer

    found = [
        module
        for name, module in layer.named_modules()
        if shape(module)[0] > shape(module)[1] == width and "att" not in name
    ]
    return found[0] if len(found) == 1 else None


def _optional_file(hf: Any, name: str, revision: str | None, file: str) -> bytes | None:
    path = hf.utils.cached_file(
        name, file, revision=revision, _raise_exceptions_for_missing_entries=False
    )
    return Path(path).read_bytes() if path else None


def _tokenizing_difference(tokenizer: Any, prompt: str) -> str | None:
    """Says what sentence-transformers would give the transformer that textnets does not."""
    text = prompt + "a"
    theirs = tokenizer(text)
    if any(theirs.get("token_type_ids", ())):
        return "its tokenizer marks several types of token"
    if theirs["input_ids"] != tokenizer(text, split_special_tokens=True)["input_ids"]:
        return "its default prompt has special tokens"
    return None


class Pretrained(Network):
    sentence_head: SentenceHead | None = None

    def __init__(self, transformer: Any, tokenizer: Any, causal: bool, name: str) -> None:
        super().__init__()
        self.transformer, self.tokenizer, self.causal = transformer, tokenizer, causal
        config = transformer.config
        self.width: int = config.hidden_size
        stacks = list(filter(self.is_stack, transformer.base_model.modules()))
        if not stacks or not tokenizer.is_fast:
            raise _unsupported(name, "its layers, or its tokens' places in a text, cannot be told")
        self.layers: list[nn.Module] = list(stacks[0])
        self.down_projections = [_down_projection(layer, self.width) for layer in self.layers]

        framed = tokenizer("a", return_special_tokens_mask=True)
        ids, added = framed["input_ids"], framed["special_tokens_mask"]
        self.prefix: list[int] = ids[: added.index(0)]
        self.suffix: list[int] = [] if causal else ids[len(ids) - added[::-1].index(0) :]
        if causal and not self.prefix:  # the first position has huge activations, so no word has it
            starts = (tokenizer.bos_token_id, tokenizer.eos_token_id)
            self.prefix = [next((token for token in starts if token is not None), 0)]
        # RoBERTa's table of positions has two rows that no token uses.
        unused = 0 if causal else 2
        rows = getattr(config, "max_position_embeddings", LONGEST_WINDOW)
        context = min(tokenizer.model_max_length, rows - unused, LONGEST_WINDOW)
        embeddings = getattr(transformer.base_model, "embeddings", None)
        self.positions: int = rows - (unused if hasattr(embeddings, "padding_idx") else 0)
        self.window: int = context - len(self.prefix) - len(self.suffix)

    def is_stack(self, module: nn.Module) -> bool:
        """Whether it could be the list of the transformer's layers."""
        count = self.transformer.config.num_hidden_layers
        return isinstance(module, nn.ModuleList) and len(module) == count

    @classmethod
    def load(cls, name: str) -> tuple["Pretrained", str | None]:
        """From a folder or the Hub, with its revision there. Never a pickle, and never its code."""
        with _quiet_transformers() as hf:
            try:
                file = hf.utils.cached_file(name, "config.json")
                revision = None if Path(name).is_dir() else Path(file).parent.name
                where = {"revision": revision, "trust_remote_code": False}
                config = hf.AutoConfig.from_pretrained(name, **where)
                encodes = type(config) in hf.MODEL_FOR_MASKED_LM_MAPPING
                causal = not encodes and type(config) in hf.MODEL_FOR_CAUSAL_LM_MAPPING
                if config.is_encoder_decoder or config.sub_configs or not (causal or encodes):
                    raise _unsupported(name, f"its architecture is {config.model_type}")
                tokenizer = hf.AutoTokenizer.from_pretrained(name, **where)
                head = SentenceHead.read(partial(_optional_file, hf, name, revision))
                loader = hf.AutoModelForCausalLM if causal else hf.AutoModel
                transformer, loaded = loader.from_pretrained(
                    name, use_safetensors=True, dtype="float32", output_loading_info=True, **where
                )
            except (OSError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
                raise UserError(
                    f"Cannot load hf:{name} ({_first_line(error)}). Check the name and the "
                    "network, or give a folder with the model's config, tokenizer and "
                    "safetensors files."
                ) from None
        # transformers makes up what it does not find.
        if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
            raise _unsupported(name, f"its files lack weights such as {missing[0]}")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise _unsupported(name, "its files lack the tokenizer's vocabulary")
        network = cls(transformer, tokenizer, causal, name).eval()
        if not head and not causal:
            # Where no files say otherwise, sentence-transformers applies any chat template.
            head = SentenceHead(
                unsupported=NEEDS_CHAT_TEMPLATE if tokenizer.chat_template else None
            )
        if head and not head.unsupported:
            head.unsupported = _tokenizing_difference(tokenizer, head.prompt)
        network.sentence_head = head
        return network, revision

    def files(self) -> dict[str, bytes]:
        """In the library's own format, which its later releases go on reading."""
        with _quiet_transformers(), temporary_folder() as folder:
            self.transformer.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)
            files = filter(Path.is_file, sorted(folder.iterdir()))
            own = {FILE_PREFIX + file.name: file.read_bytes() for file in files}
        return own | (self.sentence_head.files() if self.sentence_head else {})

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> "Pretrained":
        with temporary_folder() as folder:
            for name, content in files.items():
                (folder / Path(name.removeprefix(FILE_PREFIX)).name).write_bytes(content)
            network = cls.load(str(folder))[0]
        # One that was stored without a head was trained on the mean of its last layer.
        network.sentence_head = SentenceHead.from_files(files)
        return network

    @torch.no_grad()
    def untrained(self) -> "Pretrained":
        """Drawn here, since a stored dictionary's control needs the same weights in any release."""
        untrained = copy.deepcopy(self)
        deviation = getattr(self.transformer.config, "initializer_range", 0.02)
        for name, weight in untrained.named_parameters():
            if weight.ndim == 1:
                weight.fill_(not name.endswith("bias"))
            else:
                generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
                weight.copy_(deviation * torch.randn(weight.shape, generator=generator))
        return untrained

    def tokenize(self, texts: list[str], offsets: bool = False) -> Any:
        """A text that spells out a special token stays text."""
        return self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=offsets,
            verbose=False,
        )
