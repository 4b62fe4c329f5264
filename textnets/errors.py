"""The errors that end a command with a message, and making any text safe to show or store."""

import difflib
import re
from collections.abc import Iterable, Sequence

_SURROGATE = re.compile("[\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replaces lone surrogates, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def printable(text: str) -> str:
    """A user's text must not be able to send commands to the terminal."""
    return _UNPRINTABLE.sub("\ufffd", text)


class _Message(Exception):
    def __str__(self) -> str:
        return printable(super().__str__())


class UserError(_Message):
    """A mistake in the user's input. The message names the cause and the remedy."""


class RunError(_Message):
    """A failure that is not the user's mistake, but has a known cause and remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or else all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."


def listing(names: Sequence[str], most: int = 5) -> str:
    """The first few names in quotes, and how many more there are."""
    shown = ", ".join(map(repr, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def redact(text: str) -> str:
    """Hide the credentials of every URI in a text that will be shown or stored."""
    text = re.sub(r"(?<=://)[^/\s:@]*(:[^\s@]*)?@([^/\s@]*@)*", "***@", text)
    return re.sub(r"(?i)([?&][\w-]*(key|secret|token|password|sig)[\w-]*=)[^&\s]*", r"\1***", text)
