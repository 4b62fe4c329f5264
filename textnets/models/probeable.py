"""All that a probe or a dictionary knows of a model."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from textnets.corpus.framing import clean
from textnets.errors import UserError, suggest

Features = dict[str, np.ndarray]  # (rows, units), by the name of the site
VALUES_AT_ONCE = 2**25
PROMOTED = 5  # outputs that are listed for each unit


@dataclass(frozen=True)
class Site:
    """A place in the model that has units."""

    description: str
    width: int
    per_position: bool = False  # or else it has one row for each document
    pools: str | None = None  # the site of positions whose rows this one sums up
    preferred: bool = False  # where no site is named
    sparse: bool = False  # a unit is zero unless it fires
    steers: bool = False  # it is the mean of a state that can be pushed while the model writes
    detects: bool = False  # a unit rises when it finds something, and its low values say little

    @property
    def deviations_to_fire(self) -> int:
        """A detector of a common class is never two standard deviations above its mean."""
        return 1 if self.detects else 2


@dataclass(frozen=True)
class Activations:
    of_documents: Features
    of_positions: Features


class Pieces(NamedTuple):
    """The bytes, words or tokens of a text that a site gives units to."""

    positions: np.ndarray
    spans: np.ndarray  # (pieces, 2), in characters


class Along(NamedTuple):
    """A site's units at each piece of one text."""

    text: str  # as the model reads it
    spans: np.ndarray  # (pieces, 2), in characters
    values: np.ndarray  # (pieces, units)


class Edit(NamedTuple):
    site: str  # of positions
    change: Callable[[Tensor], Tensor]  # of (texts, positions, units)
    invites_loops: bool = False  # A generator of tokens then repeats no run of three.


class TextGenerator(Protocol):
    """A language model whose units can be changed while it runs."""

    def write(
        self, prompt: str, length: int, temperature: float, seed: int, count: int, edit: Edit | None
    ) -> list[str]:
        """`count` continuations of up to `length` bytes."""

    def bits(self, texts: Sequence[str], edit: Edit | None = None) -> tuple[np.ndarray, np.ndarray]:
        """What each cleaned text costs to predict, and how many bytes that is for."""

    def promoted_by(self, site: str, directions: Tensor) -> list[list[str]]:
        """For each direction among a site's units, the outputs that it makes likelier at once."""


class OwnVectors(Protocol):
    """The vector that a model's makers define for a text, which need not be any site's units."""

    def embed(self, texts: Sequence[str]) -> np.ndarray: ...

    def is_cut(self, text: str) -> bool:
        """Whether the text is longer than what the vector reads."""


class Steerable(Protocol):
    def clamp_range(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A low and a high value to hold each unit at, given some real text."""

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        """A continuation for each row of `clamps`, which is NaN for every free unit."""


class Probeable(Protocol):
    """A model inherits the methods that do not apply to it."""

    @property
    def sites(self) -> Mapping[str, Site]: ...

    def read(
        self,
        texts: Sequence[str],
        positions: Sequence[np.ndarray] = (),
        sites: Collection[str] | None = None,
    ) -> Activations:
        """The units of `sites`, or of all: for each text, and at each text's `positions`.

        A model with positions takes cleaned texts, so that its spans hold.
        """

    def untrained(self) -> "Probeable":
        """The same model with weights such as its training started from."""

    def spans(self, text: str) -> np.ndarray:
        """(positions, 2): the characters from and to which each position reads, in order.

        A position that the model adds has an empty span.
        """
        return np.zeros((0, 2), int)

    def pieces(self, text: str, site: str) -> Pieces:
        spans = self.spans(text)
        positions = np.flatnonzero(spans[:, 1] > spans[:, 0])
        return Pieces(positions, spans[positions])

    def traced_site(self, name: str | None) -> str | None:
        """Returns the site that shows `name`'s units along a text, if the model has one."""
        return choose_site(self, name, per_position=True) if has_positions(self) else None

    def along(self, text: str, site: str) -> Along:
        positions, spans = self.pieces(text := clean(text), site)
        # Several bytes or tokens may read one character, and the last has seen all of it.
        is_last = np.diff(spans[:, 1], append=-1) != 0
        values = self.read([text], [positions[is_last]], [site]).of_positions[site]
        return Along(text, spans[is_last], values)

    @property
    def position_noun(self) -> str:
        return "bytes"

    @property
    def has_context_limit(self) -> bool:
        return False

    def texts_past_context(self, texts: Sequence[str]) -> int:
        """How many are too long to be read in one go."""
        return 0

    @property
    def own_vectors(self) -> OwnVectors | None:
        return None

    @property
    def generator(self) -> TextGenerator | None:
        return None

    def steering(self, site: str) -> Steerable | None:
        return None

    def promoted(self, site: str) -> list[list[str]] | None:
        """For each unit, the outputs that raising it makes likelier. Then the same for lowering."""
        return None

    def directions(self, site: str) -> np.ndarray | None:
        """(units, any), of unit length, if the model says which of its units are alike."""
        return None


def has_positions(model: Probeable) -> bool:
    return any(site.per_position for site in model.sites.values())


def choose_site(model: Probeable, name: str | None, per_position: bool | None = None) -> str:
    """Returns `name`, its counterpart for positions or for documents, or else the default."""
    sites = model.sites
    if name is not None and name not in sites:
        raise UserError(f"The model has no site {name}. {suggest(name, sites)}")
    names = list(sites) if name is None else [name, *related_sites(model, name)]
    fitting = [n for n in names if per_position in (None, sites[n].per_position)]
    if not fitting:
        rows = "position" if per_position else "document"
        raise UserError(
            f"{f'The site {name}' if name else 'This model'} has no units for each {rows}. "
            "`textnets inspect MODEL` lists the sites to choose from."
        )
    if name in fitting:
        return name
    return max(reversed(fitting), key=lambda n: (sites[n].preferred, sites[n].per_position))


def related_sites(model: Probeable, name: str) -> list[str]:
    """The sites that pool this one, or the one that it pools."""
    pooled = model.sites[name].pools
    return [pooled] if pooled else [n for n, site in model.sites.items() if site.pools == name]


def read_pieces(
    model: Probeable, texts: Sequence[str], site: str
) -> Iterator[tuple[Pieces, np.ndarray]]:
    """Each text's pieces and their units, reading only so many texts at once."""
    pieces = [model.pieces(text, site) for text in texts]
    ends = np.cumsum([len(found.positions) for found in pieces])
    chunk = ends * model.sites[site].width // VALUES_AT_ONCE
    for rows in (np.flatnonzero(chunk == number).tolist() for number in np.unique(chunk)):
        positions = [pieces[row].positions for row in rows]
        units = model.read([texts[row] for row in rows], positions, [site]).of_positions[site]
        cuts = np.cumsum(list(map(len, positions)))[:-1]
        yield from zip((pieces[row] for row in rows), np.split(units, cuts), strict=True)


def hold(site: str, clamps: np.ndarray) -> Edit:
    """`clamps` is (texts, units), and NaN for every free unit."""
    held = torch.from_numpy(clamps)[:, None]
    return Edit(site, lambda x: torch.where(held.isnan().to(x.device), x, held.to(x)))


def add_along(site: str, offsets: np.ndarray) -> Edit:
    """`offsets` is (texts, units). The same push at every position favours the same few words."""
    added = torch.from_numpy(offsets)[:, None]
    return Edit(site, lambda x: x + added.to(x), invites_loops=True)


@dataclass(frozen=True)
class HeldUnits:
    """Steers a model by holding the units of one site of positions."""

    model: Probeable
    site: str

    def clamp_range(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The extremes, because most neurons are silent at their 99th percentile."""
        units = np.concatenate([x for _, x in read_pieces(self.model, texts, self.site)])
        return units.min(0), units.max(0)

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        assert self.model.generator
        edit = hold(self.site, clamps)
        return self.model.generator.write(prompt, length, temperature, seed, len(clamps), edit)
