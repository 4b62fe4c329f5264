"""A text's key: a hash that is the same for texts that differ only in case, spacing or punctuation.

Stored models know their training texts by these keys, and so depend on every detail here.
"""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np

from textnets.corpus.framing import unescape
from textnets.errors import encodable


def is_ignored(code: int) -> bool:
    """Punctuation, spaces, and characters that are not drawn. Symbols and emoji carry meaning."""
    category = unicodedata.category(chr(code))
    return category[0] in "PZ" or category in ("Cc", "Cf") or code == 0xFE0F


class _Kept(dict[int, int | None]):
    """A table for `str.translate` that fills itself."""

    def __missing__(self, code: int) -> int | None:
        return self.setdefault(code, None if is_ignored(code) else code)


_KEPT, _IGNORED_ASCII = _Kept(), bytes(code for code in range(128) if is_ignored(code))


def _letters(text: str) -> bytes:
    if text.isascii():  # This gives the same, many times faster.
        return text.encode().lower().translate(None, _IGNORED_ASCII)
    return unicodedata.normalize("NFKC", text).casefold().translate(_KEPT).encode()


def text_key(text: str) -> int:
    """63 bits, to fit a signed column. A text of nothing but punctuation keeps that."""
    text = unescape(encodable(text))
    content = _letters(text) or "".join(text.split()).encode()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 1


def text_keys(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter(map(text_key, texts), np.int64)


def group_key(group: str) -> int:
    """Returns a key like a text's, which no text has and which tells A-1 from A1."""
    digest = hashlib.blake2b(encodable(group).encode(), digest_size=8, person=b"group").digest()
    return int.from_bytes(digest) >> 1


def scrambled(keys: np.ndarray) -> np.ndarray:
    """Returns 63 bits that look unrelated to each key, by SplitMix64's finaliser."""
    keys = keys.astype(np.uint64, copy=False)
    keys = (keys ^ keys >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> 27) * np.uint64(0x94D049BB133111EB)
    return ((keys ^ keys >> 31) >> 1).view(np.int64)
