"""A text's sentences, as a dictionary of sentences reads them."""

import math
import re
import unicodedata
from collections.abc import Iterator

from textnets.corpus.framing import clean

MOST_SENTENCE_CHARS = 400
PIECE_CHARS = 80  # about one usual sentence, since a longer piece blurs what it says
_JOINER = "\u200d"
# A piece ends after a clause if it can, and otherwise after a word. The marks in the second set
# are the commas and stops of Chinese, Japanese, Arabic, Tibetan, Myanmar, Ethiopic and Khmer.
_BREAKS = (
    re.compile(
        r"[,;:.!?)\u2013\u2014\u2026]\s+"
        r"|[\u3001\u3002\uff0c\uff1a\uff1b\u060c\u061b\u0f0d\u104a\u1363\u17d4]"
    ),
    re.compile(r"[\s\u200b\u0f0b]+"),
)


def _splits_a_character(text: str, at: int) -> bool:
    """Whether a cut here would part a letter from its vowel sign or accent, or split an emoji."""
    return unicodedata.category(text[at]).startswith("M") or _JOINER in text[at - 1 : at + 1]


def _break_near(text: str, wanted: int) -> int:
    low, high = wanted - PIECE_CHARS // 2, wanted + PIECE_CHARS // 2
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, low, high)]:
            return min(ends, key=lambda end: abs(end - wanted))
    return next((at for at in range(wanted, high) if not _splits_a_character(text, at)), wanted)


def pieces_of(sentence: str, most_chars: int = MOST_SENTENCE_CHARS) -> Iterator[str]:
    """Yields a sentence whole, or in pieces of about equal length if it runs on."""
    start = 0
    if len(sentence) > most_chars:
        while (rest := len(sentence) - start) > 1.5 * PIECE_CHARS:
            end = _break_near(sentence, start + rest // math.ceil(rest / PIECE_CHARS))
            yield sentence[start:end].strip()
            start = end
    yield sentence[start:].strip()


def sentences_of(text: str) -> list[str]:
    """Those without a letter are left out. English's rules also know other scripts' full stops."""
    import sentencex

    lines = map(clean, text.splitlines())
    found = (sentence.strip() for line in lines for sentence in sentencex.segment("en", line))
    return [piece for own in found for piece in pieces_of(own) if any(map(str.isalpha, piece))]
