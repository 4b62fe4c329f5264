"""Whether the model uses what a probe found: holding a unit, and adding a direction."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, TypeVar

import numpy as np

from textnets.corpus.polarity import NO, YES
from textnets.corpus.splitting import TRAIN
from textnets.models.probeable import Features, Probeable, Steerable, add_along, read_pieces
from textnets.models.provenance import Direction
from textnets.probing.concepts import Target
from textnets.probing.controls import NGRAM_STRENGTH, Ngrams
from textnets.probing.documents import Document
from textnets.probing.results import Clamping, Steered
from textnets.probing.search import Problem, part_of

CLAMPED_SAMPLES, CLAMPED_SAMPLE_BYTES, TEMPERATURE = 32, 120, 0.8
RANDOM_UNITS = 19
NOTICEABLE = 0.05  # the least change in the judge's probability that counts as an effect
SHOWN = 3
Encoded = TypeVar("Encoded")
STRENGTHS = (0.08, 0.16, 0.25, 0.35, 0.5, 0.8)
SAMPLES, SAMPLE_BYTES, NORM_TEXTS, NORM_CHARS = 16, 140, 32, 256
MOST_EXTRA_BITS, LEAST_EXTRA_BITS = (
    0.35,
    0.25,
)  # for a byte: a share of the usual, or else this many
# As shares of the unsteered samples' distinct word pairs: over all samples, and within each one.
LEAST_VARIETY, LEAST_OWN_VARIETY = 0.95, 0.9
FORMULAIC = 0.7  # Below this variety a model has so few words that keeping to one side halves them.
ENOUGH_EFFECT = 0.7  # of the best, since a strength that suits short samples makes long ones loop
DEPTHS = (0.6, 0.8)
Judge = Callable[[list[str]], np.ndarray]  # each text's probability of the second class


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
        clamps = np.full((2, CLAMPED_SAMPLES, len(self.low)), np.nan, np.float32)
        clamps[0, :, unit], clamps[1, :, unit] = float(self.low[unit]), float(self.high[unit])
        texts = self.model.sample(
            "", CLAMPED_SAMPLE_BYTES, TEMPERATURE, self.seed, np.concatenate(clamps)
        )
        return texts[:CLAMPED_SAMPLES], texts[CLAMPED_SAMPLES:]

    def measure(self, unit: int, sign: int, judge: Callable[[Encoded], np.ndarray]) -> Clamping:
        """`judge` gives each text its probability of showing the concept."""
        texts = self.samples(unit)[::sign]
        against, towards = map(judge, self.encoded(unit)[::sign])
        effect = float(towards.mean() - against.mean())
        error = float(np.sqrt((towards.var(ddof=1) + against.var(ddof=1)) / CLAMPED_SAMPLES))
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


def steerable_sites(model: Probeable) -> dict[str, str]:
    """From a site of documents to the site of positions that it averages."""
    means = {n: s.pools for n, s in model.sites.items() if s.pools and s.steers and model.generator}
    names = list(means)
    chosen = (
        names if len(names) <= len(DEPTHS) else [names[round(d * (len(names) - 1))] for d in DEPTHS]
    )
    return {name: means[name] for name in chosen}


def distinct_pairs(texts: Sequence[str]) -> float:
    """As a share of all word pairs. A loop has a low loss, so fluency is not enough."""
    pairs = [pair for text in texts for pair in itertools.pairwise(text.lower().split())]
    return len(set(pairs)) / max(len(pairs), 1)


def write_along(
    model: Probeable,
    direction: Direction,
    signs: Sequence[int],
    prompt: str,
    length: int,
    temperature: float,
    seed: int,
) -> list[str]:
    """One continuation for each sign: 1 towards the second class, and -1 towards the first."""
    assert model.generator
    offsets = direction.strength * np.outer(signs, direction.vector)
    return model.generator.write(
        prompt, length, temperature, seed, len(signs), add_along(direction.site, offsets)
    )


@dataclass(frozen=True)
class _Trial:
    direction: Direction
    texts: list[str]  # half for each class
    chances: np.ndarray
    bits: float
    variety: float

    @property
    def effect(self) -> float:
        return float(self.chances[SAMPLES:].mean() - self.chances[:SAMPLES].mean())

    @property
    def own_variety(self) -> float:
        return float(np.mean([distinct_pairs([text]) for text in self.texts]))

    def reads_well(self, usual: "_Trial") -> bool:
        if self.bits > usual.bits + max(MOST_EXTRA_BITS * usual.bits, LEAST_EXTRA_BITS):
            return False
        if usual.variety < FORMULAIC:
            return self.own_variety >= LEAST_OWN_VARIETY * usual.own_variety
        return self.variety >= LEAST_VARIETY * usual.variety


@dataclass(frozen=True)
class DirectionSearch:
    model: Probeable
    judge: Judge
    seed: int
    say: Callable[[str], None]

    def _try(self, direction: Direction) -> _Trial:
        assert self.model.generator
        self.say(f"steering {direction.site} by {direction.strength}")
        signs = [-1] * SAMPLES + [1] * SAMPLES
        texts = write_along(self.model, direction, signs, "", SAMPLE_BYTES, TEMPERATURE, self.seed)
        bits, size = self.model.generator.bits(texts)
        variety = min(distinct_pairs(texts[:SAMPLES]), distinct_pairs(texts[SAMPLES:]))
        return _Trial(direction, texts, self.judge(texts), float(bits.sum() / size.sum()), variety)

    def _direction(
        self, x: np.ndarray, target: Target, site: str, texts: Sequence[str]
    ) -> Direction:
        rows = part_of(target, TRAIN)
        no, yes = (x[rows[target.y[rows] == side]].mean(0, dtype=float) for side in (NO, YES))
        states = np.concatenate([own for _, own in read_pieces(self.model, texts, site)])
        scale = np.linalg.norm(states, axis=1).mean() / (np.linalg.norm(yes - no) + 1e-12)
        return Direction(target.classes, site, 0, [float(f"{v:.4g}") for v in scale * (yes - no)])

    def best(
        self, features: Features, sites: Mapping[str, str], target: Target, texts: Sequence[str]
    ) -> tuple[Direction, Steered]:
        directions = [self._direction(features[name], target, sites[name], texts) for name in sites]
        usual, trials = self._try(directions[0]), []
        for direction in directions:
            each = (self._try(replace(direction, strength=strength)) for strength in STRENGTHS)
            # One that reads badly may be bad luck, but after two the stronger ones are no better.
            failures = 0
            for trial in each:
                trials.append(trial)
                if (failures := failures + (not trial.reads_well(usual))) == 2:
                    break
        fluent = [trial for trial in trials if trial.reads_well(usual)] or trials[:1]
        most = max(trial.effect for trial in fluent)
        # A formulaic model's samples were checked for loops one by one, so it needs no margin.
        least = most if usual.variety < FORMULAIC else min(ENOUGH_EFFECT * most, most)
        enough = (trial for trial in fluent if trial.effect >= least)
        best = min(enough, key=lambda trial: (trial.direction.strength, -trial.effect))
        # The same samples would flatter the choice that they have made.
        fresh = replace(self, seed=self.seed + 1)._try(best.direction)
        halves = fresh.chances.reshape(2, SAMPLES)
        error = float(np.sqrt(halves.var(1, ddof=1).sum() / SAMPLES))
        return best.direction, Steered(
            best.direction.site,
            best.direction.strength,
            fresh.effect,
            error,
            works=fresh.effect > max(2 * error, NOTICEABLE),
            bits_per_byte=fresh.bits,
            unsteered_bits_per_byte=usual.bits,
            distinct_pairs=fresh.variety,
            samples=[fresh.texts[:SHOWN], fresh.texts[SAMPLES:][:SHOWN]],
        )


def find_direction(
    model: Probeable,
    documents: Sequence[Document],
    target: Target,
    features: Features,
    seed: int,
    say: Callable[[str], None],
) -> tuple[Direction, Steered]:
    """The judge is a classifier of n-grams, which owes nothing to the model that is steered."""
    ngrams = Ngrams(documents, target.rows)
    classifier = Problem.of(ngrams.matrix, target).fit(NGRAM_STRENGTH).model

    def judge(texts: list[str]) -> np.ndarray:
        return classifier.predict_proba(ngrams.of_texts(texts)[0])[:, YES]

    sites = {name: own for name, own in steerable_sites(model).items() if name in features}
    texts = [document.text[:NORM_CHARS] for document in documents[:NORM_TEXTS]]
    return DirectionSearch(model, judge, seed, say).best(features, sites, target, texts)
