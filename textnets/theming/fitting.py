"""Learning the tones and vectors of clauses. Nothing here reads a held-out rating or label."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from textnets.errors import UserError
from textnets.models.themes.reader import (
    FOLDS,
    Clauses,
    Encode,
    Folds,
    Reader,
    Space,
    Vocabulary,
    is_marked,
    phrases_of,
    tone_inputs,
    word_tones,
)
from textnets.theming.fault_words import fault_scores

MOST_PHRASES, MOST_WEIGHTS = 100_000, 500_000  # The second is for all outcomes together.
MOST_WORDS, WORD_WIDTH = 20_000, 64
PENALTY, TOLERANCE, MOST_STEPS = 1.5, 1e-3, 200
ENCODED_CHARS, LEAST_ENCODED_SHARE = 1_000_000, 0.22
COMPLAINTS_SHARE = 0.85  # of the clauses that are encoded, if not all are


def encoded_share(chars: float) -> float:
    """Returns how much of so much text an encoder reads."""
    return min(max(ENCODED_CHARS / max(chars, 1), LEAST_ENCODED_SHARE), 1)


def _vocabulary(clauses: Sequence[str], outcomes: int) -> Vocabulary:
    """Single words come first, and the commonest first among them."""
    counts = Counter(phrase for clause in clauses for phrase in phrases_of(clause))
    commonest = counts.most_common(min(MOST_PHRASES, MOST_WEIGHTS // outcomes))
    phrases = sorted((x for x, count in commonest if count > 1), key=lambda x: " " in x)
    if sum(" " not in x and any(map(str.isalpha, x)) for x in phrases) < 2:
        raise UserError(
            "Themes are made of words, and these texts have no words in common, or none at all. "
            "If another column holds the texts, name it with --text-column."
        )
    found = np.array([counts[x] for x in phrases])
    return Vocabulary(phrases, (1 + np.log(len(clauses) / found)).astype(np.float32))


def _word_vectors(x: scipy.sparse.csr_matrix, vocabulary: Vocabulary, seed: int) -> np.ndarray:
    """Latent semantic analysis: words that occur in like clauses get like vectors."""
    words = [phrase for phrase in vocabulary.phrases[:MOST_WORDS] if " " not in phrase]
    is_word = np.array([any(map(str.isalpha, word)) for word in words], np.float32)
    x = x[:, : len(words)] @ scipy.sparse.diags(is_word)
    *_, directions = randomized_svd(x, min(WORD_WIDTH + 1, *x.shape), random_state=seed)
    return np.ascontiguousarray(directions[1:].T, np.float32)  # All clauses share the first.


def _cross_fitted(x: Any, dense: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Returns ridge weights for the columns of `x` and `dense`: without each fold, and with all.

    Conjugate gradients solve for all folds and outcomes at once, which scikit-learn cannot do.
    """
    outcomes, width = targets.shape[1], x.shape[1]
    is_used = (folds[:, None] != np.arange(FOLDS + 1)).repeat(outcomes, 1).astype(np.float32)

    def back(values: np.ndarray) -> np.ndarray:
        centred = (values - (values * is_used).sum(0) / is_used.sum(0).clip(1)) * is_used
        return np.vstack([x.T @ centred, dense.T @ centred])

    residual = back(np.tile(targets.astype(np.float32), FOLDS + 1))
    weights, direction, errors = np.zeros_like(residual), residual, (residual**2).sum(0)
    enough = TOLERANCE**2 * errors
    for _ in range(MOST_STEPS):
        if (errors <= enough).all():
            break
        moved = back(x @ direction[:width] + dense @ direction[width:]) + PENALTY * direction
        step = errors / (direction * moved).sum(0).clip(1e-30)
        weights, residual = weights + step * direction, residual - step * moved
        before, errors = errors, (residual**2).sum(0)
        direction = residual + errors / before.clip(1e-30) * direction
    return weights.reshape(-1, FOLDS + 1, outcomes).swapaxes(0, 1).copy()


def _plain_tones(tones: np.ndarray, share: float, has_two_sides: bool) -> np.ndarray:
    if share == 1:
        return np.zeros((2, tones.shape[1]), np.float32)
    if has_two_sides:
        return np.quantile(tones, [COMPLAINTS_SHARE * share, 1 - (1 - COMPLAINTS_SHARE) * share], 0)
    highest = np.quantile(tones, 1 - share / tones.shape[1], 0)
    return np.array([np.full_like(highest, -np.inf), highest])


def fit_reader(
    clauses: Clauses,
    is_training: np.ndarray,
    targets: np.ndarray,
    families: np.ndarray,
    has_two_sides: bool,
    encode: Encode | None,
    needs_word_vectors: bool,
    seed: int,
) -> Reader:
    """`targets` are (training texts, outcomes). Each is modelled as the sum of its clauses'
    tones, over the root of their number."""
    numbers = np.flatnonzero(is_training[clauses.owners])
    texts = [clauses.texts[at] for at in numbers]
    vocabulary = _vocabulary(texts, targets.shape[1])
    bags = vocabulary.bags(texts)
    x = scipy.sparse.csr_matrix(tuple(bags), (len(texts), len(vocabulary.phrases)))

    owners = (is_training.cumsum() - 1)[clauses.owners[numbers]]
    shares = np.bincount(owners)[owners].astype(np.float32) ** -0.5
    summing = scipy.sparse.csr_matrix(
        (shares, (owners, np.arange(len(owners)))), (len(targets), len(owners))
    )
    family_numbers = np.unique(families[is_training], return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(len(targets))[family_numbers] % FOLDS
    by_phrases = summing @ x
    screen_weights = _cross_fitted(by_phrases, np.zeros((len(targets), 0), "f"), targets, folds)
    tones = word_tones(bags, folds[owners], screen_weights)
    share = encoded_share(sum(map(len, clauses.texts))) if encode else 1
    plain_tones = _plain_tones(tones, share, has_two_sides)

    marked = np.flatnonzero(is_marked(tones, plain_tones))
    marked_texts = [texts[at] for at in marked]
    encoded = encode(marked_texts) if encode else np.zeros((len(marked), 0), np.float32)
    words = _word_vectors(x, vocabulary, seed) if needs_word_vectors else np.zeros((0, 0), "f")
    space = Space(words, encoded.mean(0))
    vectors = space.vectors(vocabulary.bags(marked_texts), encoded)
    by_vectors = summing[:, marked] @ tone_inputs(marked_texts, vectors)
    weights = _cross_fitted(by_phrases, by_vectors, targets, folds)
    faults = np.zeros(0, np.float32)
    if encode and has_two_sides and not needs_word_vectors:
        faults = fault_scores(vocabulary.phrases, encode)

    keys = clauses.keys[is_training]
    return Reader(
        vocabulary,
        Folds(np.sort(keys), folds[keys.argsort()]),
        space,
        screen_weights,
        plain_tones,
        phrase_weights=weights[:, : x.shape[1]],
        vector_weights=weights[:, x.shape[1] :],
        fault_scores=faults,
    )
