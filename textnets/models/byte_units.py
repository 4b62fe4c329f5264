"""Any language model over bytes as a probe sees it. Its positions are the framed text's bytes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from textnets.corpus.framing import PREFIX, SUFFIX, frame_cleaned
from textnets.features.ragged import byte_rows
from textnets.models.byte_generator import ByteGenerator
from textnets.models.language_model import LanguageModel
from textnets.models.probeable import Activations, HeldUnits, Probeable, Site, Steerable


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

    def steering(self, site: str) -> Steerable:
        return HeldUnits(self, "hidden")
