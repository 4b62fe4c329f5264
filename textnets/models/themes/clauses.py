"""A text's clauses. Stored themes depend on every detail here."""

import re
import unicodedata
from collections.abc import Iterator

from textnets.corpus.framing import clean, unescape
from textnets.features.sentences import pieces_of

LEAST_CLAUSE_WIDTH, MOST_CLAUSE_CHARS = 14, 200
_LINE_TAG = re.compile(r"(?i)<\s*/?\s*(?:br|p|div|li|ul|ol)\s*/?\s*>")
# These words mean "but" in some widely written languages.
_CONTRAST = re.compile(
    r"(?i)(?:^|\s)(?:but|however|although|whereas|aber|jedoch|mais|pero|porém|maar|но|लेकिन),?\s"
    r"|但是|可是|不过"
)
_PAUSE = re.compile(
    r"[,;:]\s+|\s[-\u2013\u2014]+\s|--+|\u2014|\.{2,}|[\u2026\uff0c\uff1b\u060c\u061b]"
)
# Reviewers often leave out the space after a full stop, or the capital letter.
_MISSED_STOP = re.compile(r"(?<=[a-z]{2}[.!?])(?=[A-Z])|(?<=[a-z]{4}[.!?])\s+")
_EDGES = " ,;:-\u2013\u2014\uff0c\uff1b"


def width_of(text: str) -> int:
    """Counts a Chinese or Japanese character as the three letters that would say as much."""
    if text.isascii():
        return len(text)
    return sum(3 if unicodedata.east_asian_width(x) == "W" else 1 for x in text)


def _between_pauses(text: str) -> Iterator[str]:
    """Cuts at commas and their like, unless either side is too short to say anything alone."""
    start = 0
    for pause in _PAUSE.finditer(text):
        before, after = text[start : pause.start()], text[pause.end() :][:LEAST_CLAUSE_WIDTH]
        if min(width_of(before), width_of(after)) >= LEAST_CLAUSE_WIDTH:
            yield before
            start = pause.end()
    yield text[start:]


def clauses_of(text: str) -> list[str]:
    """Returns each as it stands in the text. Those without a letter are left out."""
    import sentencex

    lines = map(clean, _LINE_TAG.sub("\n", unescape(text)).splitlines())
    found = (
        piece.strip(_EDGES)
        for line in lines
        for sentences in sentencex.segment("en", line)
        for sentence in _MISSED_STOP.split(sentences)
        for side in _CONTRAST.split(sentence)
        for clause in _between_pauses(side.strip())
        for piece in pieces_of(clause, MOST_CLAUSE_CHARS)
    )
    return [clause for clause in found if any(map(str.isalpha, clause))]


def without_line_tags(text: str) -> str:
    return clean(_LINE_TAG.sub(" ", unescape(text)))
