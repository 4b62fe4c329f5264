"""How a text becomes bytes or words. Stored models depend on every detail here."""

import html
import re
from collections.abc import Iterable

import numpy as np

from textnets.features.ragged import Ragged

PREFIX, SUFFIX = "\n ", " "

# Kana and Chinese characters come without spaces, so each counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}")
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")
# html.unescape raises on a number with thousands of digits, which names no character anyway.
_ENDLESS_REFERENCE = re.compile(r"&#\d{100,};?")


def encodable(text: str) -> str:
    """Replaces lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def unescape(text: str) -> str:
    return html.unescape(_ENDLESS_REFERENCE.sub("\ufffd", text)) if "&" in text else text


def clean(text: str) -> str:
    text = unescape(encodable(text))
    return (_LINE_BREAK.sub(" ", text) if "\n" in text or "\r" in text else text).strip()


def frame_cleaned(text: str) -> bytes:
    return (PREFIX + text + SUFFIX).encode()


def frame(text: str) -> bytes:
    """A document as the language model sees it (Radford et al. 2017)."""
    return frame_cleaned(clean(text))


def byte_rows(documents: Iterable[bytes]) -> Ragged:
    return Ragged.of([np.frombuffer(document, np.uint8) for document in documents], np.uint8)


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
