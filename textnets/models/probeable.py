"""All that a probe knows of a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

Features = dict[str, np.ndarray]  # (rows, units), by the name of the site


@dataclass(frozen=True)
class Site:
    """A place in the model that has units."""

    description: str
    width: int
    per_position: bool = False  # or else it has one row for each document
    pools: str | None = None  # the site of positions whose rows this one sums up


@dataclass(frozen=True)
class Activations:
    of_documents: Features
    of_positions: Features


class Steerable(Protocol):
    def clamp_range(self, states: Features) -> tuple[np.ndarray, np.ndarray]:
        """A low and a high value to hold each unit at, given its states on real text."""

    def sample(
        self, prompt: str, length: int, temperature: float, seed: int, clamps: np.ndarray
    ) -> list[str]:
        """A continuation for each row of `clamps`, which is NaN for every free unit."""


class Probeable(Protocol):
    @property
    def sites(self) -> Mapping[str, Site]: ...

    @property
    def steering(self) -> Steerable | None: ...

    def spans(self, text: str) -> np.ndarray | None:
        """(positions, 2): the characters from and to which each position reads, in order.

        A position that the model adds has an empty span. None if it has no sites of positions.
        """

    def read(self, texts: Sequence[str], positions: Sequence[np.ndarray] = ()) -> Activations:
        """Every site's units: for each text, and at each text's `positions`.

        A model with positions takes cleaned texts, so that its spans hold.
        """

    def untrained(self) -> "Probeable":
        """The same model with the weights that its training started from."""


def has_positions(model: Probeable) -> bool:
    return any(site.per_position for site in model.sites.values())
