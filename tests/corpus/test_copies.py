import random

import numpy as np
import pytest
import scipy.sparse.csgraph
from hypothesis import given
from hypothesis import strategies as st

from tests.support import edited_copies, made_up_text
from textnets.corpus import learned as learned_module
from textnets.corpus.copies import (
    as_learned,
    effective_count,
    families_of,
    find_learned,
    joined_keys,
    signatures_of,
)
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.sketches import sketches_of
from textnets.corpus.synthetic import synthetic_reviews
from textnets.io.rows import Row

SENTENCE = "The hose is great, and it's lasted three whole summers in our garden."


def signed(texts):
    return signatures_of([Row(text) for text in texts])


def test_stored_models_keep_their_sketches():
    assert sketches_of([SENTENCE])[0, :8].tobytes().hex() == "82f7c07cc4229d10"


def test_a_sketch_ignores_case_marks_and_the_other_texts_in_its_batch():
    texts = ["", SENTENCE, "...", SENTENCE.upper().replace("'", "’") + "。", "Too short.", SENTENCE]
    sketches = sketches_of(texts)
    assert (sketches[[1, 3, 5]] == sketches_of([SENTENCE])).all()
    assert not sketches[[0, 2, 4]].any() and not sketches_of(["", "!"]).any()


@pytest.mark.parametrize("words", [15, 40, 400])
def test_edited_copies_are_one_family(words):
    rows = edited_copies(60, words=words)
    families = families_of(signed(row["text"] for row in rows)).reshape(60, 6)
    assert (families == families[:, :1]).all() and len(set(families[:, 0])) == 60
    assert effective_count(families) == 60


def test_copies_are_found_in_a_script_without_spaces():
    text = "这个水壶用了三个月就开始漏水客服也不回复消息实在让人失望"
    other = "颜色和厨房很搭配烧水速度快而且声音很小家里人都很喜欢"
    first, copy, third = families_of(signed([text, text.replace("三", "两"), other]))
    assert first == copy != third


def test_stock_phrases_and_a_form_make_no_copies():
    choose = random.Random(0)
    form = made_up_text(choose, 40)
    forms = [f"{form} {made_up_text(choose, 10)}" for _ in range(300)]
    for texts in (forms, [row["text"] for row in synthetic_reviews(900)]):
        signatures = signed(texts)
        assert len(set(families_of(signatures))) > 0.99 * len(texts)
        assert find_learned(signatures[:100], as_learned(signatures[100:])).mean() <= 0.01


def test_every_copy_in_a_large_family_is_found():
    spam = [row["text"] for row in edited_copies(1, copies=101, words=60)]
    others = [row["text"] for row in edited_copies(1000, copies=1, seed=1)]
    found = find_learned(
        signed(spam[1:] + others[:500]), as_learned(signed(spam[:1] + others[500:]))
    )
    assert found.tolist() == [True] * 100 + [False] * 500


def test_a_few_copies_do_not_chain_all_groups_together():
    texts = [row["text"] for row in edited_copies(40, copies=2)]
    rows = [Row(text, group=str((at + 1) // 2)) for at, text in enumerate(texts)]
    assert len(set(families_of(signatures_of(rows)))) == 41
    assert len(set(families_of(signatures_of(rows[:6])))) == 1


def test_a_huge_corpus_leaves_room_for_the_sketches_of_a_small_one(monkeypatch):
    monkeypatch.setattr(learned_module, "MOST_SKETCHES", 30)
    signatures = signed(row["text"] for row in edited_copies(60, copies=2))
    huge, small = as_learned(signatures[20::2]), as_learned(signatures[:20:2])
    both = LearnedTexts.from_bytes(LearnedTexts.union([huge, small]).to_bytes())
    assert (len(both.keys), len(both.sketches)) == (60, 30)
    assert find_learned(signatures[1:20:2], both).all()
    assert np.array_equal(LearnedTexts.union([small, small]).sketches, small.sketches)


def test_short_titles_that_resemble_each_other_are_no_copies(real_data):
    lines = (real_data / "stackoverflow.csv").read_text().splitlines()[1:]
    signatures = signed(random.Random(0).sample(lines, len(lines)))
    assert find_learned(signatures[:8000], as_learned(signatures[8000:])).mean() < 0.02


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=1))
def test_links_join_keys_as_in_a_graph(links):
    first, second = np.array(links).T
    graph = scipy.sparse.coo_array((np.ones(len(links)), (first, second)), shape=(31, 31))
    components = scipy.sparse.csgraph.connected_components(graph, directed=False)[1].tolist()
    assert joined_keys(np.arange(31), first, second).tolist() == list(
        map(components.index, components)
    )
