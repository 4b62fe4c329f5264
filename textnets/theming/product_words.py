"""Finding the words for the product itself. Only English ones are found."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from textnets.models.themes.products import Products

LEAST_MENTIONS, POINTED_SHARE, NOUN_SHARE = 5, 0.09, 0.08
OWNED_SHARE, COMMON_SHARE = 0.15, 0.01
LEAST_TONE = -0.8  # in deviations of the clauses' tones
_WORD = re.compile(r"[a-z']+")
# "At this price" and "in this case" point at no product.
_POINTED = re.compile(r"(?<!\bat )(?<!\bin )(?<!\bfor )\b(?:this|these) ([a-z']+)")
_NOUN = re.compile(r"\b(?:the|my) ([a-z']+)")
_OWNED = re.compile(r"\b(?:my|your) ([a-z']+)")


def products_among(clauses: Sequence[str], tones: np.ndarray) -> Products:
    """Writers point at a product, as in "this pedal", or use it with "my guitar". They also say
    "this smell" and "my refund", but the clauses with those words have a low tone."""
    lowered, totals = [clause.lower() for clause in clauses], Counter[str]()
    counts, pointed, nouns, owned = (
        Counter(word for clause in lowered for word in pattern.findall(clause))
        for pattern in (_WORD, _POINTED, _NOUN, _OWNED)
    )
    for clause, tone in zip(lowered, (tones - tones.mean()).tolist(), strict=True):
        totals.update(dict.fromkeys(_WORD.findall(clause), tone))
    least_tone = LEAST_TONE * tones.std()

    def is_product(word: str, count: int) -> bool:
        is_pointed_at = pointed[word] >= max(POINTED_SHARE * count, LEAST_MENTIONS)
        is_common = count >= max(COMMON_SHARE * len(clauses), LEAST_MENTIONS)
        is_owned = is_common and owned[word] >= OWNED_SHARE * count
        is_noun = nouns[word] >= NOUN_SHARE * count and word not in ENGLISH_STOP_WORDS
        return (is_pointed_at or is_owned) and is_noun and totals[word] >= least_tone * count

    return Products(sorted(word for word, count in counts.items() if is_product(word, count)))
