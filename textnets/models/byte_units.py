"""A language model over bytes as a probe sees it: its units, and writing with units changed."""

import codecs
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from textnets.corpus.framing import PREFIX, SUFFIX, frame_cleaned
from textnets.errors import encodable
from textnets.features.ragged import byte_rows
from textnets.models.language_model import LanguageModel
from textnets.models.probeable import (
    PROMOTED,
    Activations,
    Edit,
    HeldUnits,
    Probeable,
    Site,
    Steerable,
)

PRINTABLE = slice(32, 127)
ByteStep = Callable[
    [Tensor], Tensor
]  # reads one byte of each text, and returns the next one's logits


def draw(logits: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    logits = logits.double().cpu()
    noise = -torch.empty_like(logits).exponential_(generator=generator).log()
    return (logits + temperature * noise).argmax(1)  # Gumbel's trick


def prompt_bytes(prompt: str) -> bytes:
    return (PREFIX + encodable(prompt)).encode()


def decoded(sampled: Tensor) -> list[str]:
    """The incremental decoder leaves out a character that the length has cut in half."""
    decoder = codecs.getincrementaldecoder("utf-8")
    return [decoder("replace").decode(bytes(row)) for row in sampled.tolist()]


@dataclass(frozen=True)
class ByteGenerator:
    network: LanguageModel

    def stepper(self, count: int, edit: Edit | None) -> ByteStep:
        """For `count` texts. The edit changes the hidden state that the output reads."""
        network, state = self.network, self.network.initial_state(count)

        def step(tokens: Tensor) -> Tensor:
            nonlocal state
            hiddens, state = network.hidden_states(tokens[None].to(network.device), state)
            return network.output(edit.change(hiddens[0][:, None])[:, 0] if edit else hiddens[0])

        return step

    @torch.no_grad()
    def write(
        self, prompt: str, length: int, temperature: float, seed: int, count: int, edit: Edit | None
    ) -> list[str]:
        step, generator = self.stepper(count, edit), torch.Generator().manual_seed(seed)
        for byte in prompt_bytes(prompt):
            logits = step(torch.full((count,), byte))
        sampled = torch.zeros(count, length, dtype=torch.long)
        for position in range(length):
            sampled[:, position] = draw(logits, temperature, generator)
            logits = step(sampled[:, position])
        return decoded(sampled)

    @torch.no_grad()
    def bits(self, texts: Sequence[str], edit: Edit | None = None) -> tuple[np.ndarray, np.ndarray]:
        documents = byte_rows(map(frame_cleaned, texts))
        if edit is None:
            return self.network.document_bits(documents), documents.lengths - 1
        rows = [torch.tensor(row).long() for row in documents.rows(range(len(texts)))]
        tokens = nn.utils.rnn.pad_sequence(rows, padding_value=-1)
        step = self.stepper(len(texts), edit)
        logits = torch.stack([step(column.clamp(min=0)) for column in tokens[:-1]]).cpu()
        nats = F.cross_entropy(logits.mT, tokens[1:], ignore_index=-1, reduction="none").sum(0)
        return nats.numpy() / math.log(2), documents.lengths - 1

    @torch.no_grad()
    def promoted_by(self, site: str, directions: Tensor) -> list[list[str]]:
        weight = self.network.output.weight[PRINTABLE]
        best = (directions.to(weight) @ weight.T).topk(PROMOTED).indices + PRINTABLE.start
        return [list(map(chr, row)) for row in best.tolist()]


@dataclass(frozen=True)
class ByteUnits(Probeable):
    network: LanguageModel
    featurizer: None
    build_untrained: Callable[[], LanguageModel]

    @property
    def sites(self) -> Mapping[str, Site]:
        width = self.network.output.in_features
        return {
            "hidden": Site("the hidden state at each byte", width, per_position=True),
            "mean_hidden": Site(
                "the hidden state, averaged over a text", width, pools="hidden", steers=True
            ),
        }

    def spans(self, text: str) -> np.ndarray:
        starts_character = np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80
        ends = starts_character.cumsum()
        before, after = np.zeros((len(PREFIX), 2), int), np.full((len(SUFFIX), 2), len(text))
        return np.concatenate([before, np.stack([ends - 1, ends], 1), after])

    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        means = np.zeros((len(texts), self.network.output.in_features), np.float32)
        chosen = [means[:0]] * len(texts)
        for number, hiddens in self.network.read(byte_rows(map(frame_cleaned, texts))):
            units = hiddens.float().cpu().numpy()
            means[number] = units.mean(0)
            if positions:
                chosen[number] = units[positions[number]]
        wanted = sites or self.sites
        return Activations(
            {"mean_hidden": means} if "mean_hidden" in wanted else {},
            {"hidden": np.concatenate([means[:0], *chosen])} if "hidden" in wanted else {},
        )

    def untrained(self) -> Self:
        return replace(self, network=self.build_untrained().to(self.network.device))

    @property
    def generator(self) -> ByteGenerator:
        return ByteGenerator(self.network)

    def steering(self, site: str) -> Steerable | None:
        return HeldUnits(self, "hidden")
