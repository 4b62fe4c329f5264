"""The LSTM as a probe sees it: each layer's cell and hidden state, by byte, word or text."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from textnets.corpus.framing import frame_cleaned
from textnets.features.ragged import Ragged, byte_rows
from textnets.kernels.recurrence import tabulate
from textnets.kernels.reference import cell_step
from textnets.models.byte_units import ByteGenerator, ByteStep, ByteUnits
from textnets.models.lstm.inference import (
    CHUNK,
    ENDS_WORD,
    IS_SPACE,
    DocumentPool,
    read_documents,
    site_name,
    site_parts,
    word_bounds,
)
from textnets.models.lstm.network import CharLM
from textnets.models.probeable import Activations, Edit, Features, Pieces, Probeable, Site, hold
from textnets.models.provenance import LAST_SUPERVISED_SITE, SUPERVISED_SITE

TAUGHT = (SUPERVISED_SITE, LAST_SUPERVISED_SITE)


class Stepper:
    def __init__(self, network: CharLM, count: int, edit: Edit | None) -> None:
        self.network, self.first_layer = network, tabulate(network.embedding, *network.matrices())
        self.matrices = [layer.matrices() for layer in network.layers]
        layers = (x.split(network.num_units, 1) for x in network.initial_state(count))
        self.states = list(zip(*layers, strict=True))
        self.site, self.layer = site_parts(network, edit.site) if edit else ("", 0)
        self.change = lambda x: edit.change(x[:, None])[:, 0] if edit else x
        self.previous = np.zeros(count, int)

    def __call__(self, tokens: Tensor) -> Tensor:
        """Reads one byte of each text, and returns the logits of the next."""
        device, summed = self.network.device, torch.zeros_like(self.states[0][0])
        for layer, (hidden, cell) in enumerate(self.states):
            site = self.site if layer == self.layer else ""
            rows = slice(None) if layer else tokens.to(device)
            weights = tabulate(summed, *self.matrices[layer]) if layer else self.first_layer
            change_cell = self.change if site == "cell" else None
            hidden, cell = cell_step(rows, hidden, cell, weights, change_cell)
            if site == "word":
                ended = torch.from_numpy(ENDS_WORD[self.previous, tokens.numpy()]).to(device)
                hidden = torch.where(ended[:, None], self.change(hidden), hidden)
            hidden = self.change(hidden) if site == "hidden" else hidden
            self.states[layer], summed = (hidden, cell), summed + hidden
        self.previous, self.summed = tokens.numpy(), summed
        return self.network.output(summed)

    def keep(self, rows: Tensor) -> None:
        """Makes each text go on from the state of the one that `rows` names."""
        self.states = [(hidden[rows], cell[rows]) for hidden, cell in self.states]
        self.previous = self.previous[rows.numpy()]


@dataclass(frozen=True)
class LSTMGenerator(ByteGenerator):
    network: CharLM

    def stepper(self, count: int, edit: Edit | None) -> ByteStep:
        return Stepper(self.network, count, edit)


def supervised_units(network: CharLM, framed: Ragged) -> list[np.ndarray]:
    """Returns each document's (bytes, units). A word counts from the byte after it on."""
    head = network.supervised
    assert head
    scores = np.zeros((len(framed.values), head.width), np.float32)
    for chunk in read_documents(network, framed):
        steps = np.arange(CHUNK)[:, None]
        inside = steps < chunk.remaining.cpu().numpy()
        places = framed.offsets[chunk.rows] + chunk.start + steps
        scores[places[inside]] = head.word_score(chunk.summed).float().numpy(force=True)[inside]
    scores[~np.append(False, ENDS_WORD[framed.values[:-1], framed.values[1:]])] = 0
    return [head.units(scores[start:end]) for start, end in itertools.pairwise(framed.offsets)]


def clamp_values(cells: np.ndarray, hiddens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, cell states at the low and the high edge of what real text gives.

    A cell that stays far from zero saturates at both of its own edges, and only the output gate
    moves its unit. So each edge is widened to the cell that gives the hidden state's edge.
    """
    own = np.percentile(cells, [1, 99], axis=0)
    needed = np.arctanh(np.percentile(hiddens, [1, 99], axis=0).clip(-0.999, 0.999))
    return np.minimum(own[0], needed[0]), np.maximum(own[1], needed[1])


@dataclass(frozen=True)
class LSTMUnits(ByteUnits):
    network: CharLM

    @property
    def sites(self) -> Mapping[str, Site]:
        site = partial(Site, width=self.network.num_units)
        sites: dict[str, Site] = {}
        for layer in range(count := len(self.network.layers)):
            name = partial(site_name, self.network, layer=layer)
            whose = f"layer {layer}'s" if count > 1 else "the"
            cell, hidden = f"{whose} cell state", f"{whose} hidden state"
            sites |= {
                name("last_cell"): site(f"{cell} after a text's last byte", pools=name("cell")),
                name("mean_hidden"): site(
                    f"{hidden}, averaged over a text's bytes", pools=name("hidden"), steers=True
                ),
                name("cell"): site(f"{cell} at each byte", per_position=True),
                name("hidden"): site(f"{hidden} at each byte", per_position=True),
                name("word"): site(
                    f"{hidden} just after each word", per_position=True, preferred=True
                ),
            }
        if head := self.network.supervised:
            sites[LAST_SUPERVISED_SITE] = Site(
                "the supervised unit after a text's last byte", head.width, pools=SUPERVISED_SITE
            )
            sites[SUPERVISED_SITE] = Site("the supervised unit at each byte", head.width, True)
        return sites

    def pieces(self, text: str, site: str) -> Pieces:
        if not site.startswith(("word", SUPERVISED_SITE)):
            return Probeable.pieces(self, text, site)
        first, after = word_bounds(np.frombuffer(frame_cleaned(text), np.uint8))
        spans = self.spans(text)
        positions = after if site == SUPERVISED_SITE else after - 1
        return Pieces(positions, np.stack([spans[first, 0], spans[after - 1, 1]], 1))

    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        framed = byte_rows(map(frame_cleaned, texts))
        wanted = {name: site for name, site in self.sites.items() if name in (sites or self.sites)}
        own = {name: site for name, site in wanted.items() if name not in TAUGHT}
        found = self._states(framed, positions, own) if own else Activations({}, {})
        if len(own) < len(wanted):
            each = supervised_units(self.network, framed)
            none = np.zeros((0, self.sites[SUPERVISED_SITE].width), np.float32)
            if LAST_SUPERVISED_SITE in wanted:
                last = [units[-1:] for units in each]
                found.of_documents[LAST_SUPERVISED_SITE] = np.concatenate([none, *last])
            if SUPERVISED_SITE in wanted:
                chosen = [units[at] for units, at in zip(each, positions, strict=False)]
                found.of_positions[SUPERVISED_SITE] = np.concatenate([none, *chosen])
        return found

    def _states(
        self, framed: Ragged, positions: Sequence[np.ndarray], wanted: Mapping[str, Site]
    ) -> Activations:
        units = self.network.num_units
        owner = np.arange(len(positions)).repeat(np.array(list(map(len, positions)), int))
        places = {
            name: _places(framed, positions, name.startswith("word"))
            for name, site in wanted.items()
            if site.per_position
        }
        found = {name: np.zeros((len(owner), units), np.float32) for name in places}
        pool = DocumentPool(self.network, framed)
        for chunk in read_documents(self.network, framed):
            pool.add(chunk)
            batch_row = np.full(len(framed), -1)
            batch_row[chunk.rows] = np.arange(len(chunk.rows))
            for name, place in places.items():
                here = (place // CHUNK == chunk.start // CHUNK) & (batch_row[owner] >= 0)
                kind, layer = site_parts(self.network, name)
                states = (chunk.cells if kind == "cell" else chunk.hiddens)[layer]
                found[name][here] = (
                    states[place[here] - chunk.start, batch_row[owner[here]]].float().cpu()
                )
        pooled: Features = {
            name: x.numpy() for name, x in pool.features().items() if name in wanted
        }
        return Activations(pooled, found)

    @property
    def generator(self) -> LSTMGenerator:
        return LSTMGenerator(self.network)

    def promoted(self, site: str) -> list[list[str]] | None:
        if site in TAUGHT:
            return None
        each = torch.eye(self.network.num_units)
        return self.generator.promoted_by(site, torch.cat([each, -each]))

    def steering(self, site: str) -> "LayerSteering | None":
        return None if site in TAUGHT else LayerSteering(self, site_parts(self.network, site)[1])


@dataclass(frozen=True)
class LayerSteering:
    """All sites of a layer have the same units, and each is held by its cell."""

    units: LSTMUnits
    layer: int

    def _site(self, name: str) -> str:
        return site_name(self.units.network, name, self.layer)

    def clamp_range(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        everywhere = [np.arange(len(self.units.spans(text))) for text in texts]
        cell, hidden = self._site("cell"), self._site("hidden")
        states = self.units.read(texts, everywhere, [cell, hidden]).of_positions
        return clamp_values(states[cell], states[hidden])

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        edit = hold(self._site("cell"), clamps)
        return self.units.generator.write(prompt, length, temperature, seed, len(clamps), edit)


def _places(framed: Ragged, positions: Sequence[np.ndarray], by_word: bool) -> np.ndarray:
    """Where to read the state. Only after a word does the model know which word it was."""

    def after_word(row: int, at: np.ndarray) -> np.ndarray:
        ends = np.append(word_bounds(framed[row])[1], len(framed[row]) - 1)
        return ends[np.searchsorted(ends[:-1], at + ~IS_SPACE[framed[row][at]])]

    places = [
        after_word(row, at) if by_word and len(at) else at for row, at in enumerate(positions)
    ]
    return np.concatenate([np.zeros(0), *places]).astype(np.int64)
