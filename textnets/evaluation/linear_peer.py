"""A linear SVM on word n-grams: the baseline that a neural classifier should be held against."""

from dataclasses import dataclass
from itertools import compress

from textnets.corpus.copies import as_learned, find_learned, signatures_of
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus


@dataclass(frozen=True)
class PeerScores:
    accuracy: float
    macro_f1: float
    training_rows: int


def linear_peer(corpus: Corpus, most_bytes: int, learned: LearnedTexts) -> PeerScores | None:
    """Trains on up to `most_bytes`, and is scored on the same test rows as the model that has
    `learned` those texts. Returns None for sets of labels."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import accuracy_score, f1_score
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    training = []
    for row in (row for row in corpus.records("train") if row.label is not None):
        training.append(row)
        if (most_bytes := most_bytes - len(row.text)) <= 0:
            break
    test = [row for row in corpus.records("test") if row.label is not None]
    test = list(compress(test, ~find_learned(signatures_of(test), learned)))
    # The SVM may read more than the model did, and must not gain from copies among that either.
    is_tested = find_learned(signatures_of(training), as_learned(signatures_of(test)))
    training = list(compress(training, ~is_tested))
    if not test or len({row.label for row in training}) < 2:
        return None
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|\S")
    svm = make_pipeline(words, LinearSVC(random_state=0))
    svm.fit([row.text for row in training], [row.label for row in training])
    true, said = [row.label for row in test], svm.predict([row.text for row in test])
    scores = accuracy_score(true, said), f1_score(true, said, average="macro")
    return PeerScores(float(scores[0]), float(scores[1]), len(training))
