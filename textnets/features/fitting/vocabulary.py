"""Choosing the words, and the pieces of words, that token-densenet's dense blocks read."""

from collections import Counter
from collections.abc import Container

import numpy as np

from textnets.features.featurizer import StaticVectors
from textnets.features.pieces import INSIDE, pieces_of

MOST_WORDS, MOST_PIECES = 40_000, 10_000
LEAST_WORD_COUNT = 5  # A rarer word learns more from the pieces that it shares with others.
LONGEST_AFFIX = 10


def common_words(counts: Counter[str], least: int) -> list[str]:
    return [word for word, count in counts.most_common(MOST_WORDS) if count >= least]


def _uses(counts: Counter[str], vocabulary: Container[str]) -> Counter[str]:
    """Returns how often each entry of the vocabulary is needed to spell the words."""
    uses: Counter[str] = Counter()
    for word, count in counts.items():
        for piece in pieces_of(word, vocabulary):
            uses[piece] += count
    return uses


def words_and_pieces(counts: Counter[str]) -> list[str]:
    """The common words, then the beginnings, endings and inner words that spell the rare ones."""
    words = common_words(counts, LEAST_WORD_COUNT)
    known = set(words)
    rare = Counter({word: count for word, count in counts.items() if word not in known})
    affixes: Counter[str] = Counter()
    for word, count in rare.items():
        for length in range(1, min(len(word), LONGEST_AFFIX) + 1):
            affixes[word[:length]] += count
            affixes[INSIDE + word[-length:]] += count
    candidates = {affix for affix, count in affixes.items() if count >= LEAST_WORD_COUNT}
    uses = _uses(rare, candidates | known | {INSIDE + word for word in words})
    return words + [piece for piece, _ in uses.most_common() if piece not in known][:MOST_PIECES]


def static_vocabulary(
    static: StaticVectors, counts: Counter[str], kept_in_place: int = 0
) -> tuple[list[str], dict[str, np.ndarray]]:
    """Returns all of the encoder's pieces, those that training can adjust first, and their arrays.

    A repeated word that the pieces cannot spell, such as an emoji, joins them with a zero vector.
    """
    place = {piece: at for at, piece in enumerate(static.pieces)}

    def is_spelled(word: str) -> bool:
        return "".join(x.removeprefix(INSIDE) for x in pieces_of(word, place)) == word

    unspelled = [word for word in common_words(counts, 2) if not is_spelled(word)]
    used = common_words(_uses(counts, {*place, *unspelled}), 2)
    learned = dict.fromkeys([*static.pieces[:kept_in_place], *used])
    vocabulary = list(learned | dict.fromkeys(place))
    with_zeros = np.pad(static.vectors, ((0, 1), (0, 0)))
    return vocabulary, {
        "static_vectors": with_zeros[[place.get(piece, -1) for piece in vocabulary]],
        "learned_tokens": np.array([len(learned)]),
    }
