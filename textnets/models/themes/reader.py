"""How a clause gets its tones and its vector. `theming/fitting.py` learns the weights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from textnets.corpus.text_keys import text_key
from textnets.features.text import terms
from textnets.models.themes.clauses import clauses_of
from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judging import Judging
from textnets.models.themes.phrases import NEGATED, NEGATIONS, Bags, Vocabulary, phrases_of
from textnets.models.themes.products import Products

FOLDS = 5
ENCODER_WEIGHT = 0.5  # beside the words, for a model that was not trained to compare sentences
FAULT_WEIGHT, DENIED_WEIGHT = 0.4, 0.12  # as shares of the lowest weight, and of the word's own
NEARLY_AS_BAD = 0.8
# Such a clause only supposes something, as in "if it ever breaks" or "I can return it if need be".
_SUPPOSING = re.compile(
    r"(?i)\W*(?:(?:and|so|even|now)\s+)?(?:if|unless|если)\b"
    r"|.*\b(?:in case (?:of|it|they|you|i|we|one|the|my|something|anything)\b|just in case\b"
    r"|(?:i|we)(?: can| could| will|['\u2019]ll) .*\bif\b|if (?:it|they|anything) ever\b)"
)


def tone_inputs(clauses: Sequence[str], vectors: np.ndarray) -> np.ndarray:
    """A negation hardly moves a vector, so negated clauses get further weights of their own."""
    has_negation = [not NEGATIONS.isdisjoint(phrases_of(clause)) for clause in clauses]
    return np.hstack([vectors, vectors * np.array(has_negation, np.float32)[:, None]])


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


@dataclass(frozen=True)
class Clauses:
    texts: list[str]
    owners: np.ndarray  # the number of each clause's whole text
    keys: np.ndarray  # of the whole texts

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Clauses":
        return cls.join(texts, list(map(clauses_of, texts)))

    @classmethod
    def join(cls, texts: Sequence[str], each: Sequence[list[str]]) -> "Clauses":
        owners = np.arange(len(texts)).repeat(np.array(list(map(len, each)), int))
        return cls([*chain(*each)], owners, np.array(list(map(text_key, texts)), np.int64))

    def at(self, numbers: np.ndarray) -> list[str]:
        return [self.texts[at] for at in numbers]

    def texts_with(self, clauses: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners[clauses], minlength=len(self.keys)) > 0


@dataclass(frozen=True)
class Folds:
    """Which regression scores a training text: the one that never saw its family's ratings."""

    keys: np.ndarray  # sorted
    numbers: np.ndarray

    def of(self, keys: np.ndarray) -> np.ndarray:
        """Any other text gets FOLDS, which stands for the regression on all training texts."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.numbers[places], FOLDS)


@dataclass(frozen=True)
class Space:
    """Gives clauses vectors, from the words that they share, from an encoder, or from both."""

    words: np.ndarray  # (the first phrases, width). The width is 0 beside a sentence encoder.
    encoder_mean: np.ndarray  # It is empty without an encoder.

    def vectors(self, bags: Bags, encoded: np.ndarray) -> np.ndarray:
        parts = [unit_length(encoded - self.encoder_mean)]
        if self.words.size:
            is_word = bags.phrases < len(self.words)
            only_words = Bags(bags.values * is_word, bags.phrases * is_word, bags.starts)
            parts = [unit_length(only_words.times(self.words)), ENCODER_WEIGHT * parts[0]]
        return unit_length(np.hstack(parts)).astype(np.float32)


class Read(NamedTuple):
    """The clauses that may have a theme."""

    clauses: np.ndarray  # their numbers among all clauses
    words: np.ndarray  # a set for each
    vectors: np.ndarray
    tones: np.ndarray  # (clauses, outcomes). An outcome is the rating, or one class.
    is_supposed: np.ndarray  # Such a clause shows what a theme is about, but is no case of it.
    is_marked: np.ndarray  # by its words alone. Only the user's own themes take other clauses.

    def where(self, chosen: np.ndarray) -> "Read":
        return Read(*(column[chosen] for column in self))


def _each_fold(folds: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((fold, folds == fold) for fold in np.unique(folds))


def word_tones(bags: Bags, folds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    tones = np.zeros((len(folds), weights.shape[2]), np.float32)
    for fold, rows in _each_fold(folds):
        tones[rows] = bags.times(weights[fold])[rows]
    return tones


def is_marked(tones: np.ndarray, plain: np.ndarray) -> np.ndarray:
    return ((tones <= plain[0]) | (tones >= plain[1])).any(1)


@dataclass(frozen=True)
class Reader:
    """Each array of weights is (folds and one more, inputs, outcomes)."""

    vocabulary: Vocabulary
    folds: Folds
    space: Space
    # Encoding takes most of the time, so a clause whose words alone give a plain tone is skipped.
    screen_weights: np.ndarray
    plain_tones: np.ndarray  # (the lowest and the highest, outcomes)
    phrase_weights: np.ndarray  # These two are empty if a judge gives the tones.
    vector_weights: np.ndarray
    products: Products
    judging: Judging | None

    def vectors(self, clauses: list[str], encoder: Encoder | None) -> np.ndarray:
        clauses = list(map(self.products.hidden_in, clauses))
        encoded = encoder.vectors(clauses) if encoder and clauses else None
        if encoded is None:
            encoded = np.zeros((len(clauses), len(self.space.encoder_mean)), np.float32)
        return self.space.vectors(self.vocabulary.bags(clauses), encoded)

    @cached_property
    def _faults(self) -> dict[str, float]:
        """How much each word of complaint lowers the rating. Its negated form is listed too, if
        that hardly lowers the rating, as in "not bad" and "never broke"."""
        costs = (-self.screen_weights[-1, :, 0]).tolist()
        cost_of = dict(zip(self.vocabulary.phrases, costs, strict=True))
        least = FAULT_WEIGHT * max(costs)
        words = (x for x in cost_of if " " not in x and NEGATED not in x and x not in NEGATIONS)
        faults = {word: cost_of[word] for word in words if cost_of[word] > least}
        return faults | {
            NEGATED + word: cost
            for word, cost in faults.items()
            if cost_of.get(NEGATED + word, 0) < DENIED_WEIGHT * cost
        }

    def denies_a_fault(self, clause: str) -> bool:
        """Whether its worst word is negated, and no other word is nearly as bad."""
        found = [(x.startswith(NEGATED), self._faults.get(x, 0)) for x in phrases_of(clause)]
        denied = max((cost for is_negated, cost in found if is_negated), default=0)
        stated = max((cost for is_negated, cost in found if not is_negated), default=0)
        return NEARLY_AS_BAD * denied > stated

    def _learned_tones(
        self, texts: list[str], vectors: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        tones = word_tones(self.vocabulary.bags(texts), folds, self.phrase_weights)
        inputs = tone_inputs(texts, vectors)
        for fold, rows in _each_fold(folds):
            tones[rows] += inputs[rows] @ self.vector_weights[fold]
        if tones.shape[1] == 1:  # The outcome is the rating.
            low = np.flatnonzero(tones[:, 0] < 0)
            tones[[at for at in low if self.denies_a_fault(texts[at])]] = 0
        return tones

    def read(self, clauses: Clauses, encoder: Encoder | None, skips: bool = True) -> Read:
        """With `skips`, it leaves out each clause as soon as that proves to have no tone."""
        folds = self.folds.of(clauses.keys)[clauses.owners]
        by_words = word_tones(self.vocabulary.bags(clauses.texts), folds, self.screen_weights)
        marked = is_marked(by_words, self.plain_tones)
        numbers, tones = np.flatnonzero(marked | (not skips)), None
        if self.judging:
            tones = self.judging.tones(encoder, clauses.at(numbers), by_words[numbers])
            kept = tones.any(1) | (not skips)
            numbers, tones = numbers[kept], tones[kept]
        vectors = self.vectors(texts := clauses.at(numbers), encoder)
        if tones is None:
            tones = self._learned_tones(texts, vectors, folds[numbers])
        words = np.array([{*terms(text)} for text in texts], object)
        is_supposed = np.array([bool(_SUPPOSING.match(text)) for text in texts], bool)
        return Read(numbers, words, vectors, tones, is_supposed, marked[numbers])
