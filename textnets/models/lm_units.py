"""The language model as a probe sees it. Its positions are the bytes of the framed text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from textnets.corpus.framing import PREFIX, SUFFIX, frame_cleaned
from textnets.features.ragged import byte_rows
from textnets.models.lm_inference import CHUNK, read_documents, sample
from textnets.models.lm_network import CharLM
from textnets.models.probeable import Activations, Features, Site
from textnets.models.unit_classifier import DocumentPool


def clamp_values(cells: np.ndarray, hiddens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, cell states at the low and the high edge of what real text gives.

    A cell that stays far from zero saturates at both of its own edges, and only the output gate
    moves its unit. So each edge is widened to the cell that gives the hidden state's edge.
    """
    own = np.percentile(cells, [1, 99], axis=0)
    needed = np.arctanh(np.percentile(hiddens, [1, 99], axis=0).clip(-0.999, 0.999))
    return np.minimum(own[0], needed[0]), np.maximum(own[1], needed[1])


@dataclass(frozen=True)
class LanguageModelUnits:
    network: CharLM
    featurizer: None
    build_untrained: Callable[[], CharLM]

    @property
    def sites(self) -> Mapping[str, Site]:
        width = self.network.num_units
        return {
            "last_cell": Site("the cell state after a text's last byte", width, pools="cell"),
            "mean_hidden": Site(
                "the hidden state, averaged over a text's bytes", width, pools="hidden"
            ),
            "cell": Site("the cell state at each byte", width, per_position=True),
            "hidden": Site("the hidden state at each byte", width, per_position=True),
        }

    @property
    def steering(self) -> "LanguageModelUnits":
        return self

    def spans(self, text: str) -> np.ndarray:
        starts_character = np.frombuffer(text.encode(), np.uint8) & 0xC0 != 0x80
        ends = starts_character.cumsum()
        before, after = np.zeros((len(PREFIX), 2), int), np.full((len(SUFFIX), 2), len(text))
        return np.concatenate([before, np.stack([ends - 1, ends], 1), after])

    def read(self, texts: Sequence[str], positions: Sequence[np.ndarray] = ()) -> Activations:
        framed, units = byte_rows(map(frame_cleaned, texts)), self.network.num_units
        owner = np.arange(len(positions)).repeat(np.array(list(map(len, positions)), int))
        position = np.concatenate([np.zeros(0), *positions]).astype(np.int64)
        cell, hidden = np.zeros((2, len(position), units), np.float32)
        pool = DocumentPool(framed, units)
        for chunk in read_documents(self.network, framed):
            pool.add(chunk)
            if not len(position):
                continue
            lane = np.full(len(texts), -1)
            lane[chunk.rows] = np.arange(len(chunk.rows))
            here = (position // CHUNK == chunk.start // CHUNK) & (lane[owner] >= 0)
            at = position[here] - chunk.start, lane[owner[here]]
            cell[here], hidden[here] = chunk.cells[at].cpu(), chunk.hiddens[at].float().cpu()
        pooled: Features = {name: features.numpy() for name, features in pool.features().items()}
        return Activations(pooled, {"cell": cell, "hidden": hidden})

    def untrained(self) -> "LanguageModelUnits":
        return replace(self, network=self.build_untrained().to(self.network.device))

    def clamp_range(self, states: Features) -> tuple[np.ndarray, np.ndarray]:
        return clamp_values(states["cell"], states["hidden"])

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        return sample(self.network, prompt, length, temperature, seed, torch.from_numpy(clamps))
