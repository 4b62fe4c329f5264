"""A text's sketch: a MinHash of its pairs of neighbouring words.

Two sketches agree in about the share of their places that the two texts have pairs in common.
Stored models know their training texts by these sketches, and so depend on every detail here.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from rensa import RMinHash

from textnets.corpus.framing import unescape
from textnets.corpus.learned import SKETCH_BYTES
from textnets.corpus.text_keys import is_ignored, scrambled
from textnets.errors import encodable

FEWEST_WORDS = 7  # Shorter texts often resemble each other by chance.
MOST_CHARS = 8192
TEXTS_AT_ONCE = 1024  # Their arrays then fit the processor's cache.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_ASCII_SPACING = bytes(32 if code < 128 and is_ignored(code) else code for code in range(256))
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


class _Spacing(dict[int, str]):
    """A table for `str.translate` that fills itself. In a script without spaces, each character
    becomes a word."""

    def __missing__(self, code: int) -> str:
        character = " " if is_ignored(code) else chr(code)
        is_word = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
        return self.setdefault(code, f" {character} " if is_word else character)


_SPACING = _Spacing()


def _spaced_words(text: str) -> bytes:
    text = unescape(encodable(text[:MOST_CHARS]))
    if text.isascii():  # This gives the same, many times faster.
        return text.encode().lower().translate(_ASCII_SPACING)
    return unicodedata.normalize("NFKC", text).casefold().translate(_SPACING).encode()


def _word_pairs(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a hash of each word with the next one, and where each text's hashes begin and end."""
    spaced = list(map(_spaced_words, texts))
    joined = b" ".join([b"", *spaced, b" " * 8])
    is_letter = np.frombuffer(joined, np.uint8) != ord(" ")
    starts, ends = (np.flatnonzero(is_letter[1:] != is_letter[:-1]) + 1).reshape(-1, 2).T
    # A word is known by its first eight bytes and its length.
    from_each_byte = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    lengths = ends - starts
    words = scrambled(from_each_byte[starts] & _FIRST_BYTES[lengths.clip(max=8)]) + lengths
    bounds = starts.searchsorted(np.cumsum([0, *(len(text) + 1 for text in spaced)]))
    following = np.append(words[1:], 0)[: len(words)]
    following[bounds[bounds > 0] - 1] = 0
    return scrambled(3 * words + following).view(np.uint64), bounds.astype(np.uint64)


def sketches_of(texts: Sequence[str]) -> np.ndarray:
    """(texts, SKETCH_BYTES). The sketch of a short text is all zeros."""
    sketches = np.zeros((len(texts), SKETCH_BYTES), np.uint8)
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        pairs, bounds = _word_pairs(texts[start : start + TEXTS_AT_ONCE])
        matrix = RMinHash.digest_matrix_from_flat_token_hashes(pairs, bounds, SKETCH_BYTES, 0)
        # One byte of each hash is enough to compare by (Li and König 2010).
        last_bytes = np.array(matrix.to_rows(), np.uint32).astype(np.uint8)
        is_long = np.diff(bounds) >= FEWEST_WORDS
        sketches[start : start + TEXTS_AT_ONCE] = last_bytes * is_long[:, None]
    return sketches
