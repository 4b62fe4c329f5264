import numpy as np
import pytest
from gensim.models import KeyedVectors
from sklearn.feature_extraction.text import TfidfVectorizer

import textnets
from tests.io.test_everyday_exports import FAULTS
from tests.support import trained_here
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import UserError
from textnets.features.cache import cache_folder
from textnets.features.document_vectors import Tfidf
from textnets.features.featurizer import FeatureSettings
from textnets.features.fitting.featurizers import fit_mean_vectors, fit_tfidf
from textnets.features.fitting.tokens import fit_tokens
from textnets.features.fitting.vectors import read_vectors
from textnets.features.loading import load_featurizer
from textnets.features.ngrams import TokenBatch
from textnets.features.text import terms
from textnets.io.storage import Location

TEXTS = [review["text"] for review in synthetic_reviews(200)]
WORDS, VECTORS = ["cat", "Dog", "a", "b"], np.array([[1, 0], [0, 2], [4, 0], [0, 8]], np.float32)


def dense(featurizer, texts):
    reloaded = load_featurizer(featurizer.files().__getitem__)
    return reloaded.tensors(reloaded.encode(texts))[0].numpy()


def save_vectors(path, form):
    vectors = KeyedVectors(2)
    vectors.add_vectors(WORDS, VECTORS)
    if form == "gensim":
        vectors.save(str(path))
    else:
        vectors.save_word2vec_format(
            str(path), binary=form == "binary", write_header=form != "glove"
        )
    return str(path)


def test_tfidf_is_scikit_learns():
    theirs = TfidfVectorizer(max_features=40, max_df=0.3, sublinear_tf=True).fit(TEXTS)
    texts = [*TEXTS[:20], "", "zzz"]
    found = dense(fit_tfidf(FeatureSettings(max_features=40), TEXTS), texts)
    np.testing.assert_allclose(found, theirs.transform(texts).toarray(), atol=1e-6)


def test_equally_common_words_are_kept_in_alphabetical_order():
    rare = [f"w{number:03}" for number in range(300)]
    texts = [*reversed(rare), "w150 zz zz"]
    featurizer = fit_tfidf(FeatureSettings(max_features=40), texts)
    assert featurizer.vocabulary == [*rare[:38], "w150", "zz"]


def test_the_printed_formula():
    featurizer = fit_tfidf(FeatureSettings(formula="thesis", max_df=1.0), ["aa", "bb", "bb", "bb"])
    np.testing.assert_allclose(
        dense(featurizer, ["aa aa"]), [[np.log(3) * np.log(2), 0]], atol=1e-6
    )


def test_chinese_needs_no_spaces():
    assert terms("很好的USB线") == ["很", "好", "的", "usb", "线"]


@pytest.mark.parametrize("form", ["binary", "text", "glove", "gensim"])
def test_every_kind_of_vector_file(form, tmp_path):
    words, vectors = read_vectors(Location.of(save_vectors(tmp_path / "vectors", form)), 100)
    assert (words, vectors.tolist()) == (WORDS, VECTORS.tolist())


def test_a_file_that_holds_no_vectors(tmp_path):
    (tmp_path / "notes").write_text("some words\nand more of them\n")
    with pytest.raises(UserError, match="word2vec file"):
        read_vectors(Location.of(tmp_path / "notes"), 100)


def test_mean_vectors_try_case_then_characters(tmp_path):
    settings = FeatureSettings("word2vec", vectors=save_vectors(tmp_path / "v", "text"))
    featurizer = fit_mean_vectors(settings, ["CAT Dog dog ab"])
    assert featurizer.coverage == 0.5
    assert dense(featurizer, ["CAT Dog", "ab", "cat xyz", ""]).tolist() == [
        [0.5, 1],
        [2, 4],
        [1, 0],
        [0, 0],
    ]


def test_tokens_start_from_given_vectors(tmp_path):
    settings = FeatureSettings("tokens", vectors=save_vectors(tmp_path / "v", "binary"))
    featurizer = fit_tokens(settings, [("dog dog emu emu", "a")], ["a", "b"])
    assert featurizer.coverage == 0.5
    assert featurizer.arrays["vectors"].any(1).tolist() == [True, False]


def test_an_ngram_counts_for_more_if_it_is_early_or_tells_the_classes_apart():
    texts = ["cat pen", "cat cup", "dog pen", "dog cup"] * 5
    featurizer = fit_tokens(FeatureSettings("tokens"), zip(texts, "aabb" * 5, strict=True), "ab")

    def weight(word, text):
        columns = featurizer.encode([text])
        buckets = featurizer.arrays["buckets"][columns["column"].values]
        return columns["weight"].values[buckets == TokenBatch.of([[word]]).buckets()[0][0]].item()

    assert weight("cat", "pen cat") > 2 * weight("pen", "pen cat")
    text = "cat" + " x" * 19 + " dog"
    assert weight("cat", text) / weight("dog", text) == pytest.approx(2.5 / (1 + 1.5 / np.e))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("खाना अच्छा था", ["खाना", "अच्छा", "था"]),
        ("ดีมาก", ["ดีมาก", "ดีม", "มา", "าก"]),
        ("Cafe\u0301 ☕\ufe0f👍🏽👩‍👧🇳🇱 a", ["café", "☕", "👍🏽", "👩‍👧", "🇳🇱"]),
    ],
)
def test_terms_in_any_script(text, expected):
    assert terms(text) == expected


def test_a_stored_featurizer_keeps_its_tokeniser():
    texts = ["खाना हम", "बहुत 👍"]
    latest = fit_tfidf(FeatureSettings(max_df=1), texts)
    assert latest.vocabulary == ["खाना", "बहुत", "हम", "👍"]
    first = Tfidf(latest.settings, ["बह", "हम"], {"idf": np.ones(2)}, tokeniser=1)
    for featurizer in (first, latest):
        assert dense(load_featurizer(featurizer.files().__getitem__), texts).any(1).all()


def test_a_vectors_file_that_changed_in_its_middle_is_read_again(corpus, tmp_path):
    def cache_for(middle):
        (tmp_path / "v").write_bytes(bytes(5_000_000) + middle + bytes(5_000_000))
        settings = FeatureSettings("word2vec", vectors=str(tmp_path / "v"))
        return cache_folder(Location.of(tmp_path), Corpus.open(corpus), settings, 1)

    assert cache_for(b"a") == cache_for(b"a") != cache_for(b"b")


@pytest.mark.parametrize("name", ["hi.csv", "emoji.csv"])
def test_keywords_separate_the_classes_in_any_script(name, tmp_path):
    corpus = textnets.prepare(FAULTS / name, tmp_path)["corpus"]
    assert textnets.evaluate(trained_here("svm", corpus, {})[0], corpus)["accuracy"] > 0.97


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((FAULTS / "v.short.txt").read_text(), "line 3: 'parcel' has 2 numbers, and should have 3"),
        ((FAULTS / "v.one.txt").read_text(), "line 3: 'parcel' has 1 numbers"),
        ("2 3\nfirst 1\nb 1 2 3\n", "line 2: 'first' has 1 numbers"),
        ("a 1 2\n\nb 1 2 3\nc 1 2\n", "line 3: 'b' has 3 numbers"),
        ("a 1 2\nb 1 nan\n", "line 2: 'b' has a value that is not a finite"),
        ("3 2\na 1 2\n", "has 1 words, and its first line promises 3"),
    ],
    ids=range(6),
)
def test_a_bad_row_of_vectors_is_named(content, message, tmp_path):
    (tmp_path / "v").write_text(content)
    with pytest.raises(UserError, match=message):
        read_vectors(Location.of(tmp_path / "v"), 100)


def test_a_word_may_hold_spaces():
    words, vectors = read_vectors(Location.of(FAULTS / "v.spaceword.glove.txt"), 100)
    assert (words[1], vectors[1].tolist()) == (". . .", [1, 0, 4])
