"""Running a transformer: texts as batches of windows, and hooks on its sites."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from textnets.models.huggingface.network import Pretrained

BATCH_TOKENS = 1024  # on a CPU, where a batch should stay in the cache
TOKENS_PER_GPU_GB = 512
LOGITS_PER_TOKEN = 16_384  # A larger vocabulary gets fewer tokens, where its logits are computed.
Hook = Callable[[Tensor], Tensor]  # of (windows, tokens, units)


class Window(NamedTuple):
    text: int
    start: int  # among the text's tokens
    tokens: list[int]


class Batch(NamedTuple):
    windows: list[Window]
    ids: Tensor  # (windows, tokens), with the model's own tokens, and padded on the right
    mask: Tensor


def batch_tokens(device: torch.device) -> int:
    if device.type != "cuda":
        return BATCH_TOKENS
    gigabytes = torch.cuda.get_device_properties(device).total_memory // 2**30
    return max(gigabytes * TOKENS_PER_GPU_GB, BATCH_TOKENS)


def padded_batches(
    windows: Sequence[Window],
    device: torch.device,
    prefix: Sequence[int] = (),
    suffix: Sequence[int] = (),
    vocabulary: int = 0,
) -> Iterator[Batch]:
    """Like lengths go together, so that little work goes on padding."""
    waiting, at = sorted(windows, key=lambda w: -len(w.tokens)), 0
    limit = batch_tokens(device) * LOGITS_PER_TOKEN // max(vocabulary, LOGITS_PER_TOKEN)
    while at < len(waiting):
        chosen = waiting[at : (at := at + max(limit // (len(waiting[at].tokens) + 2), 1))]
        rows = [torch.tensor([*prefix, *w.tokens, *suffix] or [0]) for w in chosen]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1).to(device)
        yield Batch(chosen, ids.clamp(min=0), (ids >= 0).long())


def batches(
    network: Pretrained, texts: Sequence[str], with_logits: bool = False
) -> Iterator[Batch]:
    """A text past the context is cut into windows, each read afresh."""
    windows = [
        Window(text, start, tokens[start : start + network.window])
        for text, tokens in enumerate(network.tokenize(list(texts))["input_ids"] if texts else [])
        for start in range(0, max(len(tokens), 1), network.window)
    ]
    vocabulary = network.transformer.config.vocab_size if with_logits else 0
    return padded_batches(windows, network.device, network.prefix, network.suffix, vocabulary)


def depth(site: str) -> tuple[int, bool]:
    """Of a name such as mlp.3 or layer.3.mean: its layer, and whether it is that one's output."""
    part, number, *_ = site.split(".")
    return int(number), part == "layer"


def _on_output(hook: Hook, _module: nn.Module, _inputs: Any, output: Any) -> Any:
    return hook(output) if isinstance(output, Tensor) else (hook(output[0]), *output[1:])


def _on_input(hook: Hook, _module: nn.Module, inputs: Any) -> Any:
    return (hook(inputs[0]), *inputs[1:])


@contextmanager
def hooked(network: Pretrained, hooks: Mapping[str, Hook]) -> Iterator[None]:
    with ExitStack() as stack, torch.no_grad():
        for site, hook in hooks.items():
            number, is_output = depth(site)
            if is_output:
                handle = network.layers[number].register_forward_hook(partial(_on_output, hook))
            else:
                down = network.down_projections[number]
                assert down is not None
                handle = down.register_forward_pre_hook(partial(_on_input, hook))
            stack.enter_context(handle)
        yield


class _DeepEnough(Exception):
    """Ends a forward pass whose later layers nobody reads."""


def units_of(network: Pretrained, batch: Batch, sites: Sequence[str]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}

    def keep(site: str, units: Tensor) -> Tensor:
        found[site] = units.reshape(*batch.ids.shape, -1).float()
        if len(found) == len(sites):
            raise _DeepEnough
        return units

    with hooked(network, {site: partial(keep, site) for site in sites}), suppress(_DeepEnough):
        network.transformer.base_model(input_ids=batch.ids, attention_mask=batch.mask)
    return found
