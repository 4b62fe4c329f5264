"""Hiding the words for the product itself, such as "pedal" in reviews of pedals.

A clause's vector follows its nouns. So without this, "the pedal broke" would lie nearer to "the
pedal hums" than to "the strap broke", and the themes would be products and not faults.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

_DETERMINERS = ("this", "these", "that", "those", "the", "a", "an", "my", "your", "our")
_PRONOUNS = ("this", "these", "they", "them", "mine", "he", "she", "him", "her", "his")
_SINGULAR_VERBS = {" are": " is", "'re": " is", " were": " was"}


@dataclass(frozen=True)
class Products:
    nouns: Sequence[str] = ()

    @cached_property
    def _noun(self) -> str:
        return rf"\b(?:{'|'.join(self.nouns)})s?\b(?!')"

    @cached_property
    def _mention(self) -> re.Pattern[str]:
        named = rf"(?:\b(?:{'|'.join(_DETERMINERS)}) )?{self._noun}"
        pronoun = rf"\b(?:{'|'.join(_PRONOUNS)})\b(?: ones?\b)?"
        return re.compile(rf"(?ai)(?:{named}|{pronoun})((?:{'|'.join(_SINGULAR_VERBS)})\b|)")

    def named_in(self, clause: str) -> list[str]:
        return re.findall(self._noun, clause.lower()) if self.nouns else []

    def hidden_in(self, clause: str) -> str:
        """Turns "These strings are dull" into "it is dull"."""
        if not self.nouns:
            return clause
        return self._mention.sub(lambda x: "it" + _SINGULAR_VERBS.get(x[1].lower(), ""), clause)
