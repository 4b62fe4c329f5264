import numpy as np
import pytest
import torch

from textnets.features.featurizer import FeatureSettings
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


def test_ngrams_seen_once_are_kept_only_if_all_of_them_fit():
    rows = [("cat", "a"), ("cat", "a"), ("hose", "b")]
    repeated, once = (set(TokenBatch.of([[word]]).buckets()[0]) for word in ("cat", "hose"))
    assert set(fit_tokens(SETTINGS, rows, "ab").arrays["buckets"]) == repeated | once
    fewer = FeatureSettings("tokens", max_ngrams=len(repeated | once) - 1)
    assert set() < set(fit_tokens(fewer, rows, "ab").arrays["buckets"]) <= repeated


def test_the_solver_yields_to_a_large_corpus_and_to_settings_of_the_steps():
    settings = TokenDenseNetSettings(solver_bytes=100)
    assert settings.solves(100) and not settings.solves(101)
    assert not TokenDenseNetSettings(solver_bytes=100, ngram_lr=0.3).solves(1)


@pytest.mark.parametrize("texts", [["cat hose", "", "cats pan qq", "pan " * 9000, "hose"], [""]])
@pytest.mark.parametrize(("taps", "layers"), [(1, 1), (2, 2), (3, 2), (7, 3)])
def test_prediction_by_tables_gives_the_scores_of_the_plain_network(taps, layers, texts):
    features = fit_tokens(SETTINGS, [("cat pan", ["a"]), ("hose", ["b"])] * 5, "ab")
    settings = TokenDenseNetSettings(growth_rate=4, kernel_size=taps, layers=layers, expansion=3)
    network = TokenDenseNet(settings, features, 2).eval()
    with torch.no_grad():
        for weight in network.parameters():
            weight.normal_(std=0.3)
        found = torch.cat(list(network.score_texts(features, texts)))
        expected = network(*features.tensors(features.encode(texts)))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
