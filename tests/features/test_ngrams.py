import zlib

from hypothesis import given
from hypothesis import strategies as st

from textnets.features.ngrams import BUCKETS, FIRST_CHARACTERS, TokenBatch, character_buckets

WORDS = st.text(st.characters(codec="utf-8"), min_size=1, max_size=45)


@given(st.lists(WORDS, max_size=5), st.integers(2, 5), st.integers(0, 1))
def test_runs_of_characters_are_hashed_as_zlib_does(words, longest, seed):
    found = character_buckets(words, longest, seed)
    assert len(found) == len(words)
    for at, padded in enumerate(f" {word[:40]} " for word in words):
        runs = (
            padded[i : i + n] for n in range(2, longest + 1) for i in range(len(padded) - n + 1)
        )
        expected = (zlib.crc32(run.encode(), seed) % BUCKETS + FIRST_CHARACTERS for run in runs)
        assert sorted(found[at]) == sorted(expected)


@given(st.lists(st.lists(WORDS, max_size=4), max_size=4))
def test_a_documents_buckets_do_not_depend_on_its_batch(documents):
    together = TokenBatch.of(documents).buckets()
    for at, document in enumerate(documents):
        assert together[at].tolist() == TokenBatch.of([document]).buckets()[0].tolist()
