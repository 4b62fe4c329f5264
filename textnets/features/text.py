"""How a text becomes words. Stored models depend on every detail here."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise

from textnets.corpus.framing import clean

LATEST_TOKENISER = 2
# Kana and Chinese characters come without spaces, so each counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
_LETTER = rf"[^\W{_UNSPACED}]"
_RUNS_ON = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Burmese, Khmer
_PICTURE = "[\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff][\U0001f3fb-\U0001f3ff]?"
_EMOJI = f"[\U0001f1e6-\U0001f1ff]{{2}}|{_PICTURE}(?:\u200d{_PICTURE})*"


@dataclass(frozen=True)
class _Patterns:
    term: re.Pattern[str]
    word: re.Pattern[str]
    token: re.Pattern[str]


_FIRST = _Patterns(
    re.compile(rf"[{_UNSPACED}]|{_LETTER}{{2,}}"),
    re.compile(rf"[{_UNSPACED}]|{_LETTER}+"),
    re.compile(rf"{_LETTER}+|\S"),
)


@cache
def _mark() -> str:
    """Vowel signs, accents and joiners, which `re` does not count as part of a word."""
    marks = (c for c in map(chr, range(0x10000)) if unicodedata.category(c).startswith("M"))
    return f"[{''.join(marks)}\u200c\u200d]"


@cache
def _any_script() -> _Patterns:
    rest = f"(?:{_LETTER}|{_mark()})"
    return _Patterns(
        re.compile(rf"[{_UNSPACED}]|{_EMOJI}|{_LETTER}{rest}+"),
        re.compile(rf"[{_UNSPACED}]|{_EMOJI}|{_LETTER}{rest}*"),
        re.compile(rf"{_EMOJI}|{_LETTER}{rest}*|\S"),
    )


def composed(text: str) -> str:
    """One spelling for what looks the same: accents joined, and emoji without a style."""
    return unicodedata.normalize("NFC", text).replace("\ufe0f", "")


def _prepared(text: str, tokeniser: int) -> tuple[str, _Patterns]:
    return (text, _FIRST) if tokeniser == 1 or text.isascii() else (composed(text), _any_script())


def _letter_pairs(run: str) -> list[str]:
    """They stand in for the words of a script that puts no spaces between them."""
    letters = re.findall(f".{_mark()}*", run) if _RUNS_ON.match(run) else []
    return list(map("".join, pairwise(letters))) if len(letters) > 2 else []


def terms(text: str, tokeniser: int = LATEST_TOKENISER) -> list[str]:
    """Lower-case words of two characters or more, and emoji."""
    text, patterns = _prepared(text, tokeniser)
    found = patterns.term.findall(text.lower())
    if patterns is not _FIRST and _RUNS_ON.search(text):
        return [*found, *chain.from_iterable(map(_letter_pairs, found))]
    return found


def words(text: str, tokeniser: int = LATEST_TOKENISER) -> list[str]:
    text, patterns = _prepared(text, tokeniser)
    return patterns.word.findall(text)


def cased_tokens(text: str, tokeniser: int = LATEST_TOKENISER) -> list[str]:
    """Words and punctuation marks, as written."""
    text, patterns = _prepared(clean(text), tokeniser)
    return patterns.token.findall(text)


def token_spans(text: str, tokeniser: int) -> tuple[str, list[tuple[int, int]]]:
    """Returns the text as it is read, and where each of its `cased_tokens` lies in that."""
    text, patterns = _prepared(clean(text), tokeniser)
    return text, [match.span() for match in patterns.token.finditer(text)]


def tokens(text: str) -> list[str]:
    return [token.lower() for token in cased_tokens(text)]


def batches_by_size(texts: Sequence[str], chars: int) -> list[Sequence[str]]:
    """In order, each with about that many characters. Even an empty text counts for one."""
    batches, start, size = [], 0, 0
    for end, text in enumerate(texts, 1):
        size += len(text) + 1
        if size >= chars or end == len(texts):
            batches.append(texts[start:end])
            start, size = end, 0
    return batches
