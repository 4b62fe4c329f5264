"""Does the model use the unit? Clamp it, sample, and let an independent classifier judge."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Generic, TypeVar

import numpy as np

from textnets.models.probeable import Steerable
from textnets.probing.results import Clamping

SAMPLES, SAMPLE_BYTES, TEMPERATURE = 32, 120, 0.8
RANDOM_UNITS = 19
NOTICEABLE = 0.05  # the least change in the judge's probability that counts as an effect
SHOWN = 3
Encoded = TypeVar("Encoded")


class Steering(Generic[Encoded]):
    """`encode` prepares samples for a judge. Each unit's samples are drawn and prepared once."""

    def __init__(
        self,
        model: Steerable,
        texts: Sequence[str],
        encode: Callable[[list[str]], Encoded],
        seed: int,
    ) -> None:
        self.model, self.seed = model, seed
        self.low, self.high = model.clamp_range(texts)
        self.shuffled = np.random.default_rng(seed).permutation(len(self.low)).tolist()
        self.samples = cache(self._sample)
        self.encoded = cache(lambda unit: list(map(encode, self.samples(unit))))

    def _sample(self, unit: int) -> tuple[list[str], list[str]]:
        clamps = np.full((2, SAMPLES, len(self.low)), np.nan, np.float32)
        clamps[0, :, unit], clamps[1, :, unit] = float(self.low[unit]), float(self.high[unit])
        texts = self.model.sample("", SAMPLE_BYTES, TEMPERATURE, self.seed, np.concatenate(clamps))
        return texts[:SAMPLES], texts[SAMPLES:]

    def measure(self, unit: int, sign: int, judge: Callable[[Encoded], np.ndarray]) -> Clamping:
        """`judge` gives each text its probability of showing the concept."""
        texts = self.samples(unit)[::sign]
        against, towards = map(judge, self.encoded(unit)[::sign])
        effect = float(towards.mean() - against.mean())
        error = float(np.sqrt((towards.var(ddof=1) + against.var(ddof=1)) / SAMPLES))
        # Sampling is slow, so random units are tried only while they could change the answer.
        least, rivals = max(2 * error, NOTICEABLE), list[float]()
        for other in [other for other in self.shuffled if other != unit][:RANDOM_UNITS]:
            if effect > max([least, *rivals]):
                rivals.append(abs(np.diff([judge(x).mean() for x in self.encoded(other)]).item()))
        return Clamping(
            unit,
            values=[float(self.low[unit]), float(self.high[unit])][::sign],
            effect=effect,
            standard_error=error,
            random_units=len(rivals),
            largest_random_effect=max(rivals, default=0.0),
            used=effect > max([least, *rivals]),
            samples=[side[:SHOWN] for side in texts],
        )
