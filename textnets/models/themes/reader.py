"""How a clause gets its tones and its vector. `theming/fitting.py` learns the weights."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from textnets.corpus.text_keys import text_key
from textnets.features.text import terms, tokens
from textnets.models.themes.clauses import clauses_of

FOLDS = 5
ENCODER_WEIGHT = 0.5  # beside the words, for a model that was not trained to compare sentences
NEGATIONS = frozenset(
    "not no never nothing none without cannot dont doesnt didnt wont cant hardly "  # noqa: SIM905
    "nicht nie kein keine pas jamais nunca sin não sem niet nooit не нет नहीं 不 没".split()
)
NEGATED, NEGATED_WORDS = "¬", 3
FAULT_WEIGHT, DENIED_WEIGHT = 0.4, 0.12  # as shares of the lowest weight, and of the word's own
NEARLY_AS_BAD = 0.8
_CONTRACTED = re.compile(r"(?i)n['\u2019]t\b")
# Such a clause only supposes something, as in "if it ever breaks" or "I can return it if need be".
_SUPPOSING = re.compile(
    r"(?i)\W*(?:(?:and|so|even|now)\s+)?(?:if|unless|если)\b"
    r"|.*\b(?:in case\b|(?:can|could|will|ll)\s.*\bif\b|if (?:it|they|you|anything) ever\b)"
)
Encode = Callable[[list[str]], np.ndarray]


def phrases_of(clause: str) -> list[str]:
    """Returns its distinct words and pairs of words. A negated word is a word of its own, so
    "never broke" does not inherit the tone of "broke"."""
    words, reach = [], 0
    for word in tokens(_CONTRACTED.sub(" not", clause)):
        words.append(NEGATED + word if reach > 0 else word)
        reach = NEGATED_WORDS if word in NEGATIONS else reach - 1
    runs = () if clause.isascii() else terms(clause)  # for scripts without spaces
    return list(dict.fromkeys(chain(words, map(" ".join, pairwise(words)), runs)))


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

    def texts_with(self, clauses: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners[clauses], minlength=len(self.keys)) > 0


class Bags(NamedTuple):
    """The clauses' TF-IDF vectors, as the three arrays of a sparse matrix."""

    values: np.ndarray
    phrases: np.ndarray
    starts: np.ndarray

    def times(self, weights: np.ndarray) -> np.ndarray:
        values, phrases, starts = map(torch.from_numpy, self)
        table = torch.from_numpy(np.ascontiguousarray(weights, np.float32))
        return F.embedding_bag(
            phrases, table, starts[:-1], mode="sum", per_sample_weights=values
        ).numpy()


@dataclass(frozen=True)
class Vocabulary:
    phrases: list[str]
    idf: np.ndarray

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {phrase: number for number, phrase in enumerate(self.phrases)}

    def bags(self, clauses: Sequence[str]) -> Bags:
        numbers = self.numbers
        each = [[numbers[x] for x in phrases_of(clause) if x in numbers] for clause in clauses]
        counts = np.array(list(map(len, each)), int)
        phrases, rows = np.fromiter(chain(*each), np.int64), np.arange(len(each)).repeat(counts)
        lengths = np.sqrt(np.bincount(rows, self.idf[phrases] ** 2, len(each)))
        values = (self.idf[phrases] / lengths[rows]).astype(np.float32)
        return Bags(values, phrases, np.append(0, counts.cumsum()))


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
    vectors: np.ndarray
    tones: np.ndarray  # (clauses, outcomes). An outcome is the rating, or one class.
    is_supposed: np.ndarray  # Such a clause shows what a theme is about, but is no case of it.

    def where(self, mask: np.ndarray) -> "Read":
        return Read(*(column[mask] for column in self))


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
    phrase_weights: np.ndarray
    vector_weights: np.ndarray
    fault_scores: np.ndarray  # by phrase, from a sentence encoder. It is empty without one.

    def vectors(self, clauses: list[str], encode: Encode | None) -> np.ndarray:
        encoded = encode(clauses) if encode and clauses else None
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
        for at in np.flatnonzero(self.fault_scores > 1):
            if (word := self.vocabulary.phrases[at].removeprefix(NEGATED)) not in NEGATIONS:
                faults.setdefault(word, least * float(self.fault_scores[at]))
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

    def read(self, clauses: Clauses, encode: Encode | None, skips: bool = True) -> Read:
        bags, folds = self.vocabulary.bags(clauses.texts), self.folds.of(clauses.keys)
        folds = folds[clauses.owners]
        marked = is_marked(word_tones(bags, folds, self.screen_weights), self.plain_tones)
        numbers = np.flatnonzero(marked | (not skips))
        texts = [clauses.texts[at] for at in numbers]
        vectors = self.vectors(texts, encode)
        inputs = tone_inputs(texts, vectors)
        tones = word_tones(bags, folds, self.phrase_weights)[numbers]
        for fold, rows in _each_fold(folds[numbers]):
            tones[rows] += inputs[rows] @ self.vector_weights[fold]
        if tones.shape[1] == 1:  # The outcome is the rating.
            low = np.flatnonzero(tones[:, 0] < 0)
            tones[[at for at in low if self.denies_a_fault(texts[at])]] = 0
        is_supposed = np.array([bool(_SUPPOSING.match(text)) for text in texts], bool)
        return Read(numbers, vectors, tones * marked[numbers, None], is_supposed)
