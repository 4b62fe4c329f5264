import numpy as np
import pytest
import torch

from textnets.features.featurizer import FeatureSettings
from textnets.features.fitting import tokens as token_fitting
from textnets.features.fitting.tokens import EVIDENCE_SCALE, fit_tokens
from textnets.features.ngrams import TokenBatch
from textnets.models.classifiers.token_densenet import TokenDenseNet, TokenDenseNetSettings

SETTINGS = FeatureSettings("tokens")
WORD_BAYES, CHARACTER_BAYES = 3, 4  # among the paths


def untrained_scores(rows, classes, texts):
    features = fit_tokens(SETTINGS, [(text, [label]) for text, label in rows], classes)
    network = TokenDenseNet(TokenDenseNetSettings(), features, len(classes)).eval()
    with torch.no_grad():
        return network(*features.tensors(features.encode(texts))).numpy()


def test_naive_bayes_gives_the_log_ratio_of_smoothed_shares_in_the_order_of_the_classes():
    rows = [("pan", "z"), ("cat", "a"), ("cat", "a"), ("hose", "z")]
    scores = untrained_scores(rows, ["a", "z"], ["cat", "pan", "?"])[..., WORD_BAYES]
    shares = np.array([[3 / 4, 1 / 4], [1 / 3, 2 / 3], [1 / 2, 1 / 2]])
    assert scores == pytest.approx(EVIDENCE_SCALE * np.log(shares / 0.5), abs=1e-4)


def test_only_a_capital_inside_a_word_tells_texts_apart():
    rows = [("US", "country"), ("us", "pronoun")]
    scores = untrained_scores(rows, ["country", "pronoun"], ["US", "us", "Us"])
    assert scores[0, 0, CHARACTER_BAYES] > scores[0, 1, CHARACTER_BAYES]
    assert scores[1, 0, CHARACTER_BAYES] == scores[1, 1, CHARACTER_BAYES]
    assert scores[1] == pytest.approx(scores[2])


@pytest.mark.parametrize("rows", [[], [("cat", "a")]])
def test_a_sample_may_lack_a_class(rows):
    assert np.isfinite(untrained_scores(rows, ["a", "b"], ["cat", ""])).all()


def test_ngrams_seen_once_are_kept_only_if_all_of_them_fit(monkeypatch):
    rows = [("cat", "a"), ("cat", "a"), ("hose", "b")]
    repeated, once = (set(TokenBatch.of([[word]]).buckets()[0]) for word in ("cat", "hose"))
    assert set(fit_tokens(SETTINGS, rows, "ab").arrays["buckets"]) == repeated | once
    monkeypatch.setattr(token_fitting, "MOST_NGRAMS", len(repeated | once) - 1)
    assert set() < set(fit_tokens(SETTINGS, rows, "ab").arrays["buckets"]) <= repeated


def test_the_solver_yields_to_a_large_corpus_and_to_settings_of_the_steps():
    settings = TokenDenseNetSettings(solver_bytes=100)
    assert settings.solves(100) and not settings.solves(101)
    assert not TokenDenseNetSettings(solver_bytes=100, ngram_lr=0.3).solves(1)
