"""How far each sentence's words pull its text's rating down or up."""

import numpy as np
import scipy.sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from textnets.features.fitting.featurizers import count_commonest
from textnets.features.text import tokens
from textnets.theming.sentences import Sentences

FOLDS, PENALTY, MOST_PHRASES = 5, 1.5, 200_000


def sentence_tones(
    sentences: Sentences, training: np.ndarray, ratings: np.ndarray, families: np.ndarray
) -> np.ndarray:
    """`training` are the numbers of the texts that have those `ratings`, which are centred.

    A text's rating is modelled as the sum of its sentences' tones, over the root of their count.
    No tone comes from a regression that saw a rating of its own text's family.
    """
    options = {"tokenizer": tokens, "token_pattern": None, "ngram_range": (1, 2)}
    _, counts = count_commonest(sentences.texts, MOST_PHRASES, **options)
    x, owners = TfidfTransformer(sublinear_tf=True).fit_transform(counts), sentences.owners
    weights = sentences.counts[owners] ** -0.5, (owners, np.arange(len(owners)))
    by_text = (scipy.sparse.csr_matrix(weights, (len(sentences.counts), len(owners))) @ x)[training]
    fold_of, tones = np.full(len(sentences.counts), FOLDS), np.zeros(len(owners))
    fold_of[training] = families % FOLDS
    for fold in range(FOLDS + 1):  # The last one is the test part.
        fitted, scored = fold_of[training] != fold, fold_of[owners] == fold
        tones[scored] = x[scored] @ Ridge(PENALTY).fit(by_text[fitted], ratings[fitted]).coef_
    return tones
