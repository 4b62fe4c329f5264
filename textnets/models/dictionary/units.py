"""A dictionary as a probe sees it, and its source writing text with one of its units held."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.corpus.framing import clean
from textnets.features.sentences import sentences_of
from textnets.models.dictionary.sparse_coder import SparseCoder
from textnets.models.probeable import (
    VALUES_AT_ONCE,
    Activations,
    Edit,
    Features,
    Pieces,
    Probeable,
    Site,
    has_positions,
    read_pieces,
)


@dataclass(frozen=True)
class DictionaryUnits(Probeable):
    source: Probeable
    site: str  # the source's
    coder: SparseCoder
    control: SparseCoder
    by_sentence: bool = False

    @property
    def _per_position(self) -> bool:
        return self.source.sites[self.site].per_position

    @property
    def _edited_site(self) -> str:
        return self.source.sites[self.site].pools or self.site

    @property
    def sites(self) -> Mapping[str, Site]:
        what = f"a dictionary of {self.source.sites[self.site].description}"
        what += ", for each sentence and at its strongest in a text" if self.by_sentence else ""
        units = Site(what, self.coder.size, self._per_position, preferred=True, sparse=True)
        if not self._per_position:
            return {"units": units}
        pooled = replace(units, per_position=False, pools="units", preferred=False)
        return {
            "units": units,
            "units.max": replace(pooled, description=f"{what}, at its strongest in a text"),
            "units.mean": replace(pooled, description=f"{what}, averaged over a text"),
        }

    @property
    def position_noun(self) -> str:
        return self.source.position_noun

    def spans(self, text: str) -> np.ndarray:
        return self.source.spans(text)

    def pieces(self, text: str, site: str) -> Pieces:
        return self.source.pieces(text, self.site)

    @property
    def has_context_limit(self) -> bool:
        return self.source.has_context_limit

    def texts_past_context(self, texts: Sequence[str]) -> int:
        return self.source.texts_past_context(texts)

    @torch.no_grad()
    def _encode(self, rows: np.ndarray) -> np.ndarray:
        return self.coder.encode(torch.from_numpy(rows).to(self.coder.mean)).cpu().numpy()

    def _of_whole(self, texts: Sequence[str]) -> np.ndarray:
        texts = list(map(clean, texts)) if has_positions(self.source) else texts
        return self._encode(self.source.read(texts, (), [self.site]).of_documents[self.site])

    def _strongest_of_sentences(self, texts: Sequence[str]) -> np.ndarray:
        each = list(map(sentences_of, texts))
        sentences = [sentence for own in each for sentence in own]
        owners = np.arange(len(texts)).repeat(np.array(list(map(len, each)), int))
        units = np.zeros((len(texts), self.coder.size), "f")
        at_once = max(VALUES_AT_ONCE // self.coder.size, 1)
        for start in range(0, len(sentences), at_once):
            part = slice(start, start + at_once)
            np.maximum.at(units, owners[part], self._of_whole(sentences[part]))
        return units

    def of_sentences(self, sentences: Sequence[str]) -> np.ndarray:
        """(sentences, units), whatever the dictionary's own rows are."""
        if self._per_position:
            return self.read(sentences, (), ["units.max"]).of_documents["units.max"]
        return self._of_whole(sentences)

    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        if not self._per_position:
            read = self._strongest_of_sentences if self.by_sentence else self._of_whole
            return Activations({"units": read(texts)}, {})
        wanted = set(sites or self.sites)
        pooled: Features = {}
        if wanted != {"units"}:
            both = np.zeros((2, len(texts), self.coder.size), np.float32)
            for at, (_, rows) in enumerate(read_pieces(self.source, texts, self.site)):
                if len(units := self._encode(rows)):
                    both[:, at] = units.max(0), units.mean(0)
            named = zip(("units.max", "units.mean"), both, strict=True)
            pooled = {name: x for name, x in named if name in wanted}
        if "units" not in wanted:
            return Activations(pooled, {})
        rows = self.source.read(texts, positions, [self.site]).of_positions[self.site]
        return Activations(pooled, {"units": self._encode(rows)})

    def untrained(self) -> "DictionaryUnits":
        return replace(self, source=self.source.untrained(), coder=self.control)

    def directions(self, site: str) -> np.ndarray:
        return F.normalize(self.coder.decoder.detach()).cpu().numpy()

    def promoted(self, site: str) -> list[list[str]] | None:
        generator, directions = self.source.generator, torch.from_numpy(self.directions(site))
        return generator.promoted_by(self._edited_site, directions) if generator else None

    def steering(self, site: str) -> "DictionaryUnits | None":
        return self if self.source.generator else None

    def clamp_range(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """From silence to the most that it fired in training: most never fire in a few texts."""
        return np.zeros(self.coder.size), self.coder.peak.cpu().numpy()

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        held = torch.from_numpy(clamps).to(self.coder.mean)[:, None]

        def change(rows: Tensor) -> Tensor:
            """Moves the state along the held units' directions, and leaves the rest of it. A unit
            of whole documents has no value at a position, so all of its value is added."""
            now = self.coder.encode(rows) if self._per_position else 0
            return rows + self.coder.offsets((held - now).nan_to_num())

        assert self.source.generator
        edit = Edit(self._edited_site, change)
        return self.source.generator.write(prompt, length, temperature, seed, len(clamps), edit)
