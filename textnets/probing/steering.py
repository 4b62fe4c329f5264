"""Does the model use the unit? Clamp it, sample, and let an independent classifier judge."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from textnets.models.char_lm import CharLM
from textnets.models.reading import sample

SAMPLES, SAMPLE_BYTES, TEMPERATURE = 32, 160, 0.8
RANDOM_UNITS = 19
SHOWN = 3


class Steering:
    def __init__(self, model: CharLM, cells: np.ndarray, seed: int) -> None:
        """`cells` holds cell states seen on real text; a clamp goes to the edge of that range."""
        self.model, self.seed = model, seed
        self.low, self.high = np.percentile(cells, [1, 99], axis=0)
        self.shuffled = np.random.default_rng(seed).permutation(model.num_units).tolist()
        self.samples = cache(self._sample)

    def _sample(self, unit: int) -> tuple[list[str], list[str]]:
        clamps = torch.full((2, SAMPLES, self.model.num_units), torch.nan)
        clamps[0, :, unit], clamps[1, :, unit] = float(self.low[unit]), float(self.high[unit])
        texts = sample(self.model, "", SAMPLE_BYTES, TEMPERATURE, self.seed, clamps.flatten(0, 1))
        return texts[:SAMPLES], texts[SAMPLES:]

    def measure(
        self, unit: int, sign: int, judge: Callable[[list[str]], np.ndarray]
    ) -> dict[str, Any]:
        """`judge` gives each text its probability of showing the concept."""
        texts = self.samples(unit)[::sign]
        against, towards = map(judge, texts)
        effect = float(towards.mean() - against.mean())
        error = float(np.sqrt((towards.var(ddof=1) + against.var(ddof=1)) / SAMPLES))
        others = [other for other in self.shuffled if other != unit][:RANDOM_UNITS]
        rivals = [
            abs(np.diff([judge(side).mean() for side in self.samples(o)]).item()) for o in others
        ]
        return {
            "unit": unit,
            "values": [float(self.low[unit]), float(self.high[unit])][::sign],  # for no, then yes
            "effect": effect,
            "standard_error": error,
            "random_units": len(rivals),
            "largest_random_effect": max(rivals, default=0.0),
            "used": effect > max([2 * error, *rivals]),
            "samples": [side[:SHOWN] for side in texts],
        }
