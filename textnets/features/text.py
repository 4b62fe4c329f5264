"""How a text becomes words. Stored models depend on every detail here."""

import re

from textnets.corpus.framing import clean

# Kana and Chinese characters come without spaces, so each counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}")
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def terms(text: str) -> list[str]:
    """Lower-case words of two characters or more, as scikit-learn finds them."""
    return _TERM.findall(text.lower())


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def cased_tokens(text: str) -> list[str]:
    """Words and punctuation marks, as written."""
    return _TOKEN.findall(clean(text))


def tokens(text: str) -> list[str]:
    return [token.lower() for token in cased_tokens(text)]
