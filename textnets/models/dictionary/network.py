"""A sparse dictionary: another model's units, rewritten as a few active ones out of many."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor

from textnets.errors import UserError
from textnets.models.dictionary.sparse_coder import SparseCoder
from textnets.models.dictionary.units import DictionaryUnits
from textnets.models.kinds import Kind
from textnets.models.network import Network
from textnets.models.probeable import Probeable, choose_site
from textnets.models.tasks import Metric, Task

VALUE_BITS = 4  # to say how strongly a unit fires
FINEST_ERROR = 0.01  # as a share of the variance; an error below it earns nothing more


@dataclass(frozen=True)
class DictionarySettings:
    """None means: chosen from the source or the corpus, by the functions below."""

    kind: Literal["dictionary"] = "dictionary"
    source: str | None = None
    site: str | None = None
    per: Literal["document", "sentence", "position"] | None = None
    size: int | None = field(default=None, metadata={"ge": 1})
    active: int | None = field(default=None, metadata={"ge": 1})
    max_rows: int = field(default=250_000, metadata={"ge": 1})

    def at_site(self, source: Probeable) -> "DictionarySettings":
        site = choose_site(source, self.site, self.per and self.per == "position")
        per_position = source.sites[site].per_position
        return replace(
            self, site=site, per=self.per or ("position" if per_position else "document")
        )

    def sized(self, width: int, rows: int) -> "DictionarySettings":
        by_rows = 2 ** round(math.log2(max(rows / (12 if self.per == "sentence" else 24), 16)))
        size = self.size or max(min(by_rows, 8 * width), 2 * (self.active or 0))
        usual = {"position": 12, "sentence": 4}.get(str(self.per), 16)
        active = self.active or max(min(usual, size // 8), 1)
        if active > size:
            raise UserError(
                f"model.active is {active}, and there are only {size} units. Raise model.size."
            )
        return replace(self, size=size, active=active)

    def candidates(self, width: int, rows: int) -> list[tuple[int, int]]:
        """The usual size and larger ones for validation to choose from, with their active units."""
        usual = cast(int, self.sized(width, rows).size)
        larger = [usual * times for times in (2, 4, 8) if usual * times <= min(8 * width, rows / 2)]
        each = (replace(self, size=size).sized(width, rows) for size in (usual, *larger))
        return [(cast(int, own.size), cast(int, own.active)) for own in each]


class Dictionary(Network):
    """A second one learns from the untrained source, as the probe's control."""

    def __init__(self, settings: DictionarySettings, source: Probeable, _classes: int) -> None:
        super().__init__()
        assert settings.site and settings.size and settings.active
        self.site, self.by_sentence = settings.site, settings.per == "sentence"
        self.requires = ("sentencex",) if self.by_sentence else ()
        shape = source.sites[self.site].width, settings.size, settings.active
        self.coder, self.control = SparseCoder(*shape), SparseCoder(*shape)

    def forward(self, rows: Tensor) -> Tensor:
        """From (rows, trained and untrained, units), the first one's summed loss."""
        with torch.autocast(rows.device.type, enabled=False):  # bf16 would tie the scores
            control = self.control(rows[:, 1])
            return self.coder(rows[:, 0]) + (control - control.detach())

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return outputs


@dataclass(frozen=True)
class Quality:
    width: int
    size: int
    unexplained: float
    active: float
    dead: float
    bits_lost: float | None  # for each byte, if the source is a language model

    @property
    def bits_saved(self) -> float:
        """For each source unit: the bits by which the error shrank, less those that name the
        active units. Variance explained alone would always choose the least sparse trial."""
        gained = -math.log2(max(self.unexplained, FINEST_ERROR)) / 2
        return gained - self.active * (math.log2(self.size) + VALUE_BITS) / self.width


def _active_units(model: Any, texts: list[str]) -> list[dict[str, float]]:
    return [
        {f"unit_{unit}": float(row[unit]) for unit in np.flatnonzero(row)}
        for row in model.embed(texts)
    ]


BITS_LOST = Metric("val_bits_lost", higher_is_better=False)
RECONSTRUCTION = Task(
    name="dictionary",
    unit="rows",
    metrics={
        Metric("val_bits_saved", higher_is_better=True): lambda q: q.bits_saved,
        Metric("val_variance_explained", higher_is_better=True): lambda q: 1 - q.unexplained,
        Metric("val_active_units", higher_is_better=False): lambda q: q.active,
        Metric("val_dead_units", higher_is_better=False): lambda q: q.dead,
        BITS_LOST: lambda q: q.bits_lost,
    },
    measure=_active_units,
    limit="finds partly other units with another seed",
)
KINDS = [
    Kind(
        "dictionary",
        DictionarySettings,
        build=Dictionary,
        task=RECONSTRUCTION,
        reads=(),
        has_source=True,
        recipe={"train.batch_size": 128, "train.warmup": 0.02},
        keys_beside_weights=("model.active", "model.max_rows"),
        default_lr=lambda settings, _optimizer: 3e-3 if settings.per == "position" else 5e-3,
        default_epochs=lambda _settings, rows, _bytes: min(max(270_000 / rows, 2), 100),
        probeable=lambda network, source, _: DictionaryUnits(
            source, network.site, network.coder, network.control, network.by_sentence
        ),
        predicts_on_gpu=True,
        small_settings={"model.size": 128, "model.max_rows": 2048},
        doctor_settings={"model.size": 128, "model.max_rows": 2048},
    )
]
