import unicodedata

import numpy as np
import pytest

import textnets
from tests.support import SMALL_DICTIONARY
from textnets.features.sentences import MOST_SENTENCE_CHARS, sentences_of
from textnets.training.tasks.activations import DOCUMENT_CHARS, RowSource

RUN_ONS = {
    "words": "we use the kettle every morning and " * 400 + "it leaks",
    "clauses": "we use the kettle each day, " * 50 + "it leaks",
    "chinese": "我每天早上都用这个水壶烧水\uff0c" * 90 + "电池坏了",
    "thai": "น้ำรั่วที่ก้นกาทุกวัน" * 90,
    "one word": "a" * 1001,
    "sentences": "The kettle came on Monday. " * 2000 + "It leaks.",
}


@pytest.mark.parametrize("name", RUN_ONS)
def test_all_of_a_long_text_is_read_in_quotable_pieces(name):
    pieces = sentences_of(text := RUN_ONS[name])
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")
    assert all(piece in text and 8 < len(piece) <= MOST_SENTENCE_CHARS for piece in pieces)
    assert not any(unicodedata.category(piece[0]).startswith("M") for piece in pieces)


def test_pieces_end_after_a_clause_or_else_after_a_word():
    assert " ".join(sentences_of(RUN_ONS["words"])) == RUN_ONS["words"]
    assert {piece[-1] for piece in sentences_of(RUN_ONS["clauses"])[:-1]} == {","}
    assert {piece[-1] for piece in sentences_of(RUN_ONS["chinese"])[:-1]} == {"\uff0c"}


def test_a_sentence_up_to_the_limit_stays_whole():
    sentence = RUN_ONS["clauses"][: MOST_SENTENCE_CHARS - 1] + "!"
    assert sentences_of(f"{sentence} Really.") == [sentence, "Really."]


def test_a_dictionary_learns_from_a_sample_of_a_whole_long_text():
    text = " ".join(f"This is sentence {number}." for number in range(4000))
    sample = RowSource("any", by_sentence=True).pieces(None, [text])
    assert sum(map(len, sample)) == pytest.approx(DOCUMENT_CHARS, rel=0.1)
    assert text.index(sample[-1]) > 0.9 * len(text)


def test_a_dictionary_of_sentences_sees_the_end_of_a_long_text(corpus, language_model):
    settings = SMALL_DICTIONARY | {"model.per": "sentence", "train.max_steps": 30}
    model = textnets.load(textnets.train("dictionary", corpus, "ends", settings=settings)["model"])
    filler, end = "The box came on Monday. ", "Awful strings, I hate them!"
    of_filler, of_end, of_both = model.embed([filler, end, filler * 400 + end])
    assert (of_end > of_filler).any()
    np.testing.assert_allclose(of_both, np.maximum(of_filler, of_end), atol=1e-4)
