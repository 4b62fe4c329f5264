"""A judge tells a complaint from praise, and both from a clause that is neither.

It is a fine-tuned copy of an encoder's first layers. `theming/teaching.py` trains it.
"""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor, nn

from textnets.models.huggingface.network import Pretrained
from textnets.models.huggingface.running import batches

COMPLAINT, PRAISE, NEITHER = range(3)


def log_odds_of(logits: Tensor) -> np.ndarray:
    """Returns (clauses, 2): that each is a complaint, and that it is praise."""
    return logits.softmax(1)[:, :NEITHER].logit(1e-6).cpu().numpy()


class JudgeNetwork(nn.Module):
    def __init__(self, encoder: Pretrained, depth: int) -> None:
        """It has its own copy of `depth` layers, and shares the rest with the encoder."""
        super().__init__()
        own = {id(x) for layer in encoder.layers[:depth] for x in layer.parameters()}
        shared = {id(x): x for x in encoder.transformer.parameters() if id(x) not in own}
        transformer = copy.deepcopy(encoder.transformer, shared)
        stack = next(x for x in transformer.modules() if encoder.is_stack(x))
        del stack[depth:]
        transformer.config.num_hidden_layers = depth
        self.encoder, self.transformer = encoder, transformer
        head = nn.Linear(encoder.width, 3, device=encoder.device)
        self.tuned = nn.ModuleDict({"layers": stack, "head": head})
        self.eval()

    def forward(self, clauses: Sequence[str]) -> Tensor:
        """Returns (clauses, 3) logits."""
        order, parts = [], []
        for batch in batches(self.encoder, clauses):
            states = self.transformer(batch.ids, attention_mask=batch.mask).last_hidden_state
            weights = batch.mask[..., None].float()
            parts.append(self.tuned["head"]((states * weights).sum(1) / weights.sum(1)))
            order += [(window.start, window.text) for window in batch.windows]
        # Of a clause that is too long for the encoder, only the first window counts.
        return torch.cat(parts)[sorted(range(len(order)), key=order.__getitem__)[: len(clauses)]]


@dataclass(frozen=True, eq=False)
class Judge:
    weights: dict[str, np.ndarray]  # of the tuned layers and the head
    _networks: dict[torch.device, JudgeNetwork] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, network: JudgeNetwork) -> "Judge":
        return cls({k: x.half().cpu().numpy() for k, x in network.tuned.state_dict().items()})

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(safetensors.numpy.save(self.weights)).hexdigest()[:16]

    def _network(self, encoder: Pretrained) -> JudgeNetwork:
        if encoder.device not in self._networks:
            layers = {name.split(".")[1] for name in self.weights if name.startswith("layers.")}
            network = JudgeNetwork(encoder, len(layers))
            network.tuned.load_state_dict({k: torch.tensor(x) for k, x in self.weights.items()})
            self._networks[encoder.device] = network
        return self._networks[encoder.device]

    @torch.no_grad()
    def log_odds(self, encoder: Pretrained, clauses: Sequence[str]) -> np.ndarray:
        return log_odds_of(self._network(encoder)(clauses))
