"""A causal transformer writing and scoring text, with its units changed on the way."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.errors import encodable
from textnets.models.byte_units import draw
from textnets.models.huggingface.network import Pretrained
from textnets.models.huggingface.running import Hook, batches, depth, hooked
from textnets.models.probeable import PROMOTED, Edit

LOOP_TOKENS = 3


def _hooks(edit: Edit | None, shape: torch.Size, untouched: int) -> dict[str, Hook]:
    """The first `untouched` positions are the model's own tokens."""

    def hook(units: Tensor) -> Tensor:
        assert edit
        x = units.reshape(*shape, -1)
        return torch.cat([x[:, :untouched], edit.change(x[:, untouched:])], 1).view_as(units)

    return {edit.site: hook} if edit else {}


@dataclass(frozen=True)
class TokenGenerator:
    network: Pretrained

    def write(
        self, prompt: str, length: int, temperature: float, seed: int, count: int, edit: Edit | None
    ) -> list[str]:
        from transformers import NoRepeatNGramLogitsProcessor

        network, tokenizer = self.network, self.network.tokenizer
        given = network.tokenize([encodable(prompt)])["input_ids"][0]
        tokens = torch.tensor(given, dtype=torch.long).expand(count, -1)
        prefix = torch.tensor(network.prefix).expand(count, -1)
        generator, memory, room = torch.Generator().manual_seed(seed), None, 0
        takes = inspect.signature(network.transformer.forward).parameters
        keyword = "cache" if "cache" in takes else "past_key_values"  # by architecture and release
        known, written = len(tokenizer.decode(given)), [b""] * count
        # By the median, so that a few samples of very short tokens do not hold up all.
        while np.median(list(map(len, written))) < length and tokens.shape[1] < len(given) + length:
            if room:
                ids, room = tokens[:, -1:], room - 1
            else:  # the context is full, so it starts again from its later half
                fits = tokens.shape[1] < network.window
                kept = tokens if fits else tokens[:, -(network.window // 2) :]
                ids, memory, room = (
                    torch.cat([prefix, kept], 1),
                    None,
                    network.window - kept.shape[1],
                )
            with hooked(network, _hooks(edit, ids.shape, 0 if memory else len(network.prefix))):
                output = network.transformer(
                    input_ids=ids.to(network.device), use_cache=True, **{keyword: memory}
                )
            memory, logits = output[keyword], output.logits[:, -1, : len(tokenizer)]
            logits[:, tokenizer.all_special_ids] = -math.inf
            if edit and edit.invites_loops:
                logits = NoRepeatNGramLogitsProcessor(LOOP_TOKENS)(tokens.to(logits.device), logits)
            tokens = torch.cat([tokens, draw(logits, temperature, generator)[:, None]], 1)
            written = [text[known:].encode() for text in tokenizer.batch_decode(tokens)]
        return [text[:length].decode(errors="ignore") for text in written]

    def bits(self, texts: Sequence[str], edit: Edit | None = None) -> tuple[np.ndarray, np.ndarray]:
        network, nats, first = self.network, np.zeros(len(texts)), len(self.network.prefix)
        for batch in batches(network, texts, with_logits=True):
            with hooked(network, _hooks(edit, batch.ids.shape, first)):
                logits = network.transformer(input_ids=batch.ids, attention_mask=batch.mask).logits
            targets = batch.ids[:, first:]
            losses = F.cross_entropy(
                logits[:, first - 1 : -1].flatten(0, 1), targets.flatten(), reduction="none"
            )
            sums = (losses.view_as(targets) * batch.mask[:, first:]).sum(1)
            np.add.at(nats, [window.text for window in batch.windows], sums.cpu().numpy())
        return nats / math.log(2), np.array([max(len(text.encode()), 1) for text in texts])

    @torch.no_grad()
    def promoted_by(self, site: str, directions: Tensor) -> list[list[str]]:
        """The logit lens: straight to the output, past the layers in between."""
        network, (number, is_output) = self.network, depth(site)
        base, head = network.transformer.base_model, network.transformer.get_output_embeddings()
        norms = [module for module in base.children() if "Norm" in type(module).__name__]
        steps = [*([] if is_output else [network.down_projections[number]]), *norms[-1:]]
        x = directions.to(network.device)
        for step in filter(None, steps):
            x = step(x) - step(torch.zeros_like(x[:1]))  # without its bias
        if x.shape[1] != head.weight.shape[1]:
            return [[] for _ in x]
        weight = head.weight[: len(network.tokenizer)]
        best = torch.cat([(part @ weight.T).topk(PROMOTED).indices for part in x.split(256)])
        return [network.tokenizer.batch_decode(row[:, None]) for row in best]
