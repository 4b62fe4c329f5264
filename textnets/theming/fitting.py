"""Learning the tones and vectors of clauses. Nothing here reads a held-out rating or label."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from textnets.errors import UserError
from textnets.models.themes.clauses import width_of
from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judge import Judge
from textnets.models.themes.phrases import NEGATED, Bags, Vocabulary, phrases_of
from textnets.models.themes.products import Products
from textnets.models.themes.reader import (
    FOLDS,
    Clauses,
    Folds,
    Reader,
    Space,
    is_marked,
    tone_inputs,
    word_tones,
)
from textnets.theming.calibration import Judged, calibrated
from textnets.theming.names import EMPTY_WORDS
from textnets.theming.product_words import products_among
from textnets.theming.teaching import examples, matrix_of, teach_phrase_judge

MOST_PHRASES, MOST_WEIGHTS = 100_000, 500_000  # The second is for all outcomes together.
MOST_WORDS, WORD_WIDTH = 20_000, 64
PENALTY, TOLERANCE, MOST_STEPS = 1.5, 1e-3, 200
ENCODED_CHARS, LEAST_ENCODED_SHARE = 1_000_000, 0.18
COMPLAINTS_SHARE = 0.85  # of the clauses that are encoded, if not all are
EXAMPLE_TONES = (-1.0, 0.7, 0.3)  # of each kind, in deviations of the ratings
CLAUSES_FOR_THE_MEAN = 1000


class Models(NamedTuple):
    encoder: Encoder | None = None
    judge: Judge | None = None
    needs_word_vectors: bool = True  # The encoder, if any, was not trained to compare sentences.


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


def _says_something(word: str) -> bool:
    return any(map(str.isalpha, word)) and width_of(word) > 1 and word not in EMPTY_WORDS


def _word_vectors(x: scipy.sparse.csr_matrix, vocabulary: Vocabulary, seed: int) -> np.ndarray:
    """Latent semantic analysis: words that occur in like clauses get like vectors."""
    words = [phrase for phrase in vocabulary.phrases[:MOST_WORDS] if " " not in phrase]
    is_word = np.array([_says_something(word.removeprefix(NEGATED)) for word in words], np.float32)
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


def _plain_tones(tones: np.ndarray, share: float, by_rating: bool) -> np.ndarray:
    if share == 1:
        return np.zeros((2, tones.shape[1]), np.float32)
    if by_rating:
        return np.quantile(tones, [COMPLAINTS_SHARE * share, 1 - (1 - COMPLAINTS_SHARE) * share], 0)
    highest = np.quantile(tones, 1 - share / tones.shape[1], 0)
    return np.array([np.full_like(highest, -np.inf), highest])


@dataclass(frozen=True)
class _Training:
    """A text's target is the sum of its clauses' tones, over the root of their number."""

    summing: scipy.sparse.csr_matrix  # (texts, clauses)
    by_phrases: scipy.sparse.csr_matrix
    targets: np.ndarray  # (texts, outcomes)
    folds: np.ndarray

    def with_examples(self, vocabulary: Vocabulary) -> "_Training":
        """Each example counts as a text of one clause, which is in no fold."""
        clauses, kinds = examples()
        none = scipy.sparse.csr_matrix((len(clauses), self.summing.shape[1]), dtype=np.float32)
        return _Training(
            scipy.sparse.vstack([self.summing, none], "csr"),
            scipy.sparse.vstack([self.by_phrases, matrix_of(vocabulary, clauses)], "csr"),
            np.vstack([self.targets, self.targets.std() * np.take(EXAMPLE_TONES, kinds)[:, None]]),
            np.append(self.folds, np.full(len(clauses), -1)),
        )

    def weights(self, marked: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Returns those of the phrases, and then those of the marked clauses' further inputs."""
        dense = self.summing[:, marked] @ inputs
        return _cross_fitted(self.by_phrases, dense, self.targets, self.folds)


def fit_reader(
    clauses: Clauses,
    is_training: np.ndarray,
    targets: np.ndarray,
    families: np.ndarray,
    by_rating: bool,
    models: Models,
    seed: int,
) -> Reader:
    """`targets` are (training texts, outcomes)."""
    encoder, random = models.encoder, np.random.default_rng(seed)
    texts = clauses.at(numbers := np.flatnonzero(is_training[clauses.owners]))
    vocabulary = _vocabulary(texts, targets.shape[1])
    owners = (is_training.cumsum() - 1)[clauses.owners[numbers]]
    shares = np.bincount(owners)[owners].astype(np.float32) ** -0.5
    summing = scipy.sparse.csr_matrix(
        (shares, (owners, np.arange(len(owners)))), (len(targets), len(owners))
    )
    family_numbers = np.unique(families[is_training], return_inverse=True)[1]
    folds = random.permutation(len(targets))[family_numbers] % FOLDS
    training = _Training(summing, summing @ (x := matrix_of(vocabulary, texts)), targets, folds)
    if by_rating:
        training = training.with_examples(vocabulary)

    screen_weights = training.weights(np.zeros(0, int), np.zeros((0, 0), np.float32))
    tones = word_tones(Bags(x.data, x.indices, x.indptr), folds[owners], screen_weights)
    share = encoded_share(sum(map(len, clauses.texts))) if encoder else 1
    plain_tones = _plain_tones(tones, share, by_rating)
    marked = np.flatnonzero(is_marked(tones, plain_tones))
    marked_texts = [texts[at] for at in marked]
    products = products_among(texts, tones[:, 0]) if by_rating else Products()

    some = random.permutation(len(marked))[:CLAUSES_FOR_THE_MEAN]
    hidden = [products.hidden_in(marked_texts[at]) for at in some]
    words = np.zeros((0, 0), "f")
    if models.needs_word_vectors:
        words = _word_vectors(x, vocabulary, seed)
    space = Space(words, encoder.vectors(hidden).mean(0) if encoder else np.zeros(0, "f"))
    judging = None
    if by_rating:
        judge = models.judge or teach_phrase_judge(vocabulary)
        judged = Judged(marked_texts, tones[marked], summing[:, marked], summing.getnnz(1))
        judging = calibrated(judge, encoder, judged, targets[:, 0])
    keys, none = clauses.keys[is_training], screen_weights[:, :0]
    by_key = Folds(np.sort(keys), folds[keys.argsort()])
    reader = Reader(
        vocabulary, by_key, space, screen_weights, plain_tones, none, none, products, judging
    )
    if judging:
        return reader
    inputs = tone_inputs(marked_texts, reader.vectors(marked_texts, encoder))
    phrase_weights, vector_weights = np.split(training.weights(marked, inputs), [x.shape[1]], 1)
    return replace(reader, phrase_weights=phrase_weights, vector_weights=vector_weights)
