"""How a text becomes a language model's bytes. Stored models depend on every detail here."""

import html
import re

from textnets.errors import encodable

PREFIX, SUFFIX = "\n ", " "

_LINE_BREAK = re.compile(r"\r\n?|\n")
# html.unescape raises on a number with thousands of digits, which names no character anyway.
_ENDLESS_REFERENCE = re.compile(r"&#\d{100,};?")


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
