import shutil
from collections import Counter

import numpy as np
import pytest
import torch

import textnets
from tests.support import ROOT, SMALL_CLASSIFIER, same_weights, trained_here
from textnets.bundle import from_files, requirements_of, to_files
from textnets.config.recipes import load_settings
from textnets.corpus.synthetic import synthetic_reviews
from textnets.features.featurizer import FeatureSettings, StaticVectors
from textnets.features.fitting.tokens import fit_tokens
from textnets.features.fitting.vocabulary import words_and_pieces
from textnets.features.pieces import pieces_of
from textnets.features.tokens import FIRST_WORD, GAP, UNKNOWN
from textnets.io.storage import Location
from textnets.models.classifiers.token_densenet import TokenDenseNet, TokenDenseNetSettings
from textnets.models.huggingface.network import Pretrained
from textnets.training.tasks.static_vectors import ensure_static_vectors

PIECES = ["zebra", "dog", "cat", "##s"]
STATIC = StaticVectors("hf:it", PIECES, np.eye(4, dtype=np.float16))
SETTINGS = FeatureSettings("tokens", vectors="hf:it")
ROWS = [("cats 👍", ["a"]), ("dogs", ["b"])] * 2


def test_a_word_is_spelled_with_the_longest_pieces():
    vocabulary = {"un", "u", "##do", "##doing", "##ing", "undo"}
    assert pieces_of("undo", vocabulary) == ["undo"]
    assert pieces_of("unxdoing", vocabulary) == ["un", "##doing"]
    assert pieces_of("zzz", vocabulary) == [] and len(pieces_of("un" + "do" * 99, vocabulary)) == 8


def test_rare_words_share_the_pieces_of_common_ones():
    vocabulary = words_and_pieces(Counter({"sql": 9, "linq": 9, "linqsql": 1, "sqllinq": 1}))
    assert pieces_of("linqsql", vocabulary) == ["linq", "##sql"]


def test_pieces_that_training_never_saw_keep_their_meaning():
    features = fit_tokens(SETTINGS, ROWS, "ab", static=STATIC)
    assert features.vocabulary[features.learned_tokens :] == ["zebra"]
    ids = [FIRST_WORD + features.index[piece] for piece in ("zebra", "##s", "👍")]
    assert features.encode(["Zebras 👍 qq"])["token"][0].tolist() == [*ids, UNKNOWN, GAP]
    vectors = features.static_vectors.vectors
    assert (vectors[[features.index[piece] for piece in PIECES]] == STATIC.vectors).all()
    network = TokenDenseNet(TokenDenseNetSettings(expansion=2), features, 2).eval()
    zebra, unknown = network.units(*features.tensors(features.encode(["zebra", "qq"])))
    assert not torch.allclose(zebra, unknown)


def test_new_classes_leave_the_parents_tokens_in_place():
    parent = fit_tokens(SETTINGS, ROWS, "ab", static=STATIC)
    child = fit_tokens(SETTINGS, [("zebra 🎉", ["c"]), ("zebra 🎉", ["d"])], "cd", parent)
    assert child.vocabulary == [*parent.vocabulary[:-1], "zebra", "🎉"]
    assert child.learned_tokens == len(child.vocabulary)
    assert (child.static_vectors.vectors[:-1] == parent.static_vectors.vectors).all()


def test_only_token_densenet_takes_static_vectors():
    with pytest.raises(textnets.UserError, match="Only token-densenet"):
        load_settings("svm", {"features.kind": "word2vec", "features.vectors": "hf:it"})


@pytest.mark.integration  # transformers is slow to import
def test_the_encoder_is_read_once_and_never_stored(tmp_path, monkeypatch):
    encoder = shutil.copytree(ROOT / "tests/io/faults/st_mean", tmp_path / "encoder")
    static = ensure_static_vectors(Location.of(tmp_path), f"hf:{encoder}")
    assert len(static.pieces) == len(static.vectors) > 20
    few = textnets.prepare(list(synthetic_reviews(60)), tmp_path / "few", test_fraction=0)["corpus"]
    settings = SMALL_CLASSIFIER | {"features.vectors": f"hf:{encoder}", "train.folds": 2}
    model = trained_here("token-densenet", few, settings)[0]
    monkeypatch.delattr(Pretrained, "load")
    assert same_weights(model, trained_here("token-densenet", few, settings, pause_at=5)[0])
    reopened = from_files(to_files(model).__getitem__, "it")
    assert requirements_of(reopened) == [] and not reopened.source
    assert reopened.predict(["The hose is great."]) == model.predict(["The hose is great."])
