import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textnets
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.sketches import sketches_of
from textnets.corpus.text_keys import text_key


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("It's a café, isn't it?", "ITS A CAFE\u0301  ISN’T IT"),
        ("fish &amp; chips.", "Fish\tchips"),
        ("这本书很好。", "这本书，很好！"),
        ("well-made", "ｗｅｌｌ\u200b made…"),
    ],
)
def test_case_spacing_and_punctuation_change_no_key(one, other):
    assert text_key(one) == text_key(other)


def test_letters_marks_and_emoji_do():
    texts = ["good 👍", "good 👎", "good", "काम", "कम", "!!!", "???", "C++", "C"]
    assert len(set(map(text_key, texts))) == len(texts)


def test_stored_models_keep_their_keys():
    assert text_key("The hose is great.") == 1019103452886732986


@given(st.text(st.characters(max_codepoint=127, exclude_characters="&")))
def test_ascii_gets_the_key_that_other_text_would(text):
    assert text_key(f"a{text}") == text_key(f"a{text}\u3002")


@given(st.lists(st.integers(0, 50)), st.lists(st.integers(0, 50)))
def test_learned_texts_are_a_set(learned, asked):
    stored = LearnedTexts.of([(np.array(learned, np.int64), sketches_of([]))], ["old"]).to_bytes()
    texts = LearnedTexts.from_bytes(stored)
    assert texts.contains(np.array(asked, np.int64)).tolist() == [key in learned for key in asked]
    assert texts.unknown == ("old",) and len(texts.keys) == len(set(learned))


@pytest.mark.parametrize("drop_repeats", [False, True])
def test_variants_of_a_text_share_a_split_and_stay_rows(drop_repeats, tmp_path):
    forms = ("text number {}", "TEXT NUMBER {}", "text  number {}.")
    table = {"text": [form.format(at) for at in range(200) for form in forms]}
    textnets.prepare(table, tmp_path, drop_repeats=drop_repeats)
    corpus = Corpus.open(tmp_path)
    sizes = [(corpus.rows(s), len({text_key(r.text) for r in corpus.records(s)})) for s in SPLITS]
    assert all(rows == 3 * texts > 0 for rows, texts in sizes) and corpus.manifest.rows == 600
