"""Hugging Face models as a probe sees them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from textnets.errors import UserError
from textnets.models.huggingface.generator import TokenGenerator
from textnets.models.huggingface.network import Pretrained
from textnets.models.huggingface.running import Window, batches, padded_batches, units_of
from textnets.models.huggingface.sentence_head import SentenceHead
from textnets.models.kinds import Kind
from textnets.models.probeable import Activations, HeldUnits, Probeable, Site
from textnets.models.tasks import Task


@dataclass(frozen=True)
class SentenceVectors:
    network: Pretrained
    head: SentenceHead

    def _tokens(self, texts: Sequence[str], extra: int = 0) -> list[list[int]]:
        """With the prompt and the model's own tokens, cut to its length and `extra`."""
        head, network = self.head, self.network
        prompted = [head.prompt + text for text in texts]
        return network.tokenizer(
            [text.lower() for text in prompted] if head.lower_case else prompted,
            truncation=True,
            max_length=self._length + extra,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
        )["input_ids"]

    @property
    def _length(self) -> int:
        network = self.network
        wanted = self.head.max_tokens or network.tokenizer.model_max_length
        return min(wanted, network.positions)

    def is_cut(self, text: str) -> bool:
        return len(self._tokens([text], extra=1)[0]) > self._length

    def _unpooled_tokens(self) -> int:
        if self.head.pools_prompt or not self.head.prompt:
            return 0
        prompt = self._tokens([""])[0]
        return len(prompt) - (prompt[-1] in self.network.tokenizer.all_special_ids)

    @torch.no_grad()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if reason := self.head.unsupported:
            raise UserError(
                f"This model's own vector cannot be computed: {reason}. Choose another model, "
                "such as hf:sentence-transformers/all-MiniLM-L6-v2, or give `embed` a --site."
            )
        rows = [Window(at, 0, tokens) for at, tokens in enumerate(self._tokens(texts or [""]))]
        order, parts, skipped = [], [], self._unpooled_tokens()
        for batch in padded_batches(rows, self.network.device):
            outputs = self.network.transformer.base_model(batch.ids, attention_mask=batch.mask)
            pooled = batch.mask.float()
            pooled[:, :skipped] = 0
            parts.append(self.head(outputs.last_hidden_state.float(), pooled))
            order += [row.text for row in batch.windows]
        return torch.cat(parts).numpy()[np.argsort(order)][: len(texts)]


@dataclass(frozen=True)
class PretrainedSettings:
    name: str
    revision: str | None = None
    kind: Literal["hf"] = "hf"


@dataclass(frozen=True)
class TransformerUnits(Probeable):
    network: Pretrained

    @cached_property
    def sites(self) -> Mapping[str, Site]:
        network, sites = self.network, {}
        last = len(network.layers) - 1
        # A language model's last layers are about the next token more than about this one.
        for_positions = f"layer.{last * 2 // 3}" if network.causal else None
        for number, down in enumerate(network.down_projections):
            parts = {f"layer.{number}": (f"layer {number}'s output", network.width)}
            if down is not None:
                neurons = sum(p.numel() for p in down.parameters() if p.ndim == 2) // network.width
                parts = {f"mlp.{number}": (f"layer {number}'s MLP neurons", neurons)} | parts
            for name, (what, width) in parts.items():
                sites[name] = Site(
                    f"{what} at each token", width, True, preferred=name == for_positions
                )
                sites[f"{name}.last"] = Site(f"{what} at a text's last token", width, pools=name)
                sites[f"{name}.mean"] = Site(
                    f"{what}, averaged over a text's tokens",
                    width,
                    pools=name,
                    preferred=name == f"layer.{last}",
                    steers=name.startswith("layer"),
                )
        return sites

    @property
    def position_noun(self) -> str:
        return "tokens"

    def spans(self, text: str) -> np.ndarray:
        offsets = self.network.tokenize([text], offsets=True)["offset_mapping"][0]
        return np.array(offsets, int).reshape(-1, 2)

    @property
    def has_context_limit(self) -> bool:
        return True

    def texts_past_context(self, texts: Sequence[str]) -> int:
        tokens = self.network.tokenize(list(texts))["input_ids"] if texts else []
        return sum(len(row) > self.network.window for row in tokens)

    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        network, first = self.network, len(self.network.prefix)
        wanted = {name: site for name, site in self.sites.items() if name in (sites or self.sites)}
        offsets = np.cumsum([0, *map(len, positions)])
        found = {
            name: np.zeros((offsets[-1] if site.per_position else len(texts), site.width), "f")
            for name, site in wanted.items()
        }
        counts, latest = np.zeros((len(texts), 1)), np.full(len(texts), -1)
        hooked_sites = list({site.pools or name for name, site in wanted.items()})
        for batch in batches(network, texts):
            units = units_of(network, batch, hooked_sites)
            owners, starts, lengths = np.array(
                [(w.text, w.start, len(w.tokens)) for w in batch.windows]
            ).T
            # An encoder's own tokens count in the mean, as in sentence-transformers.
            averaged = batch.mask.float()
            if network.causal:
                averaged[lengths > 0, :first] = 0
            np.add.at(counts, owners, averaged.sum(1, keepdim=True).cpu().numpy())
            np.maximum.at(latest, owners, starts)
            ending = np.flatnonzero(starts == latest[owners])
            to, window, token = _asked(positions, offsets, owners, starts, lengths)
            for name, site in wanted.items():
                x = units[site.pools or name]
                if site.per_position:
                    found[name][to] = x[window, first + token].cpu()
                elif name.endswith(".last"):
                    found[name][owners[ending]] = x[ending, first + lengths[ending] - 1].cpu()
                else:
                    sums = torch.from_numpy(found[name])
                    sums.index_add_(0, torch.tensor(owners), (averaged[:, None] @ x)[:, 0].cpu())
        for name in (name for name in wanted if name.endswith(".mean")):
            found[name] /= counts
        return Activations(
            {name: x for name, x in found.items() if not wanted[name].per_position},
            {name: x for name, x in found.items() if wanted[name].per_position},
        )

    def untrained(self) -> "TransformerUnits":
        return TransformerUnits(self.network.untrained())

    @property
    def own_vectors(self) -> SentenceVectors | None:
        head = self.network.sentence_head
        return SentenceVectors(self.network, head) if head else None

    @property
    def generator(self) -> TokenGenerator | None:
        return TokenGenerator(self.network) if self.network.causal else None

    def promoted(self, site: str) -> list[list[str]] | None:
        each = torch.eye(self.sites[site].width)
        return (
            self.generator.promoted_by(site, torch.cat([each, -each])) if self.generator else None
        )

    def steering(self, site: str) -> "HeldUnits | None":
        return HeldUnits(self, self.sites[site].pools or site) if self.generator else None


def _asked(
    positions: Sequence[np.ndarray],
    offsets: np.ndarray,
    owners: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
) -> np.ndarray:
    """(3, positions in these windows): each one's row in the result, window and token there."""
    parts = [np.zeros((3, 0), int)]
    for window, (text, start, length) in enumerate(zip(owners, starts, lengths, strict=True)):
        token = (positions[text] if positions else np.zeros(0, int)) - start
        inside = np.flatnonzero((token >= 0) & (token < length))
        if len(inside):
            parts.append(np.stack([offsets[text] + inside, inside * 0 + window, token[inside]]))
    return np.hstack(parts)


KINDS = [
    Kind(
        "hf",
        PretrainedSettings,
        build=lambda settings, _inputs, _classes: Pretrained.load(settings.name)[0],
        task=Task("pretrained model", "tokens", {}, "is its makers' work", measure=lambda *_: []),
        reads=(),
        trainable=False,
        probeable=lambda network, _inputs, _build_untrained: TransformerUnits(network),
        predicts_on_gpu=True,
        from_files=Pretrained.from_files,
        requires=("transformers",),
    )
]
