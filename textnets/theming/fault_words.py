"""The words that name a fault, as a sentence encoder knows them before it has seen a rating.

Ratings alone miss many. "Problems" mostly occurs in "no problems", and "disappoint" is rare. So
"it didn't disappoint" would pass for a complaint.
"""

from collections.abc import Sequence

import numpy as np

from textnets.models.themes.reader import NEGATED, Encode

MOST_WORDS, LEAST_DEVIATIONS = 4000, 1.6  # from the median of those words
# They are from many trades, and a multilingual encoder carries them over to its other languages.
CONTRASTING_WORDS = (
    *(("bad", "good"), ("terrible", "wonderful"), ("broken", "working"), ("fail", "succeed")),
    *(("problem", "benefit"), ("issue", "feature"), ("defective", "flawless"), ("hurt", "help")),
    *(("disappointed", "pleased"), ("complain", "praise"), ("annoying", "pleasant")),
    *(("damage", "repair"), ("flimsy", "sturdy"), ("loose", "secure"), ("noisy", "quiet")),
    *(("slow", "fast"), ("dirty", "clean"), ("rude", "polite"), ("difficult", "easy")),
    ("expensive", "affordable"),
)


def fault_scores(phrases: Sequence[str], encode: Encode) -> np.ndarray:
    """Returns a score for each phrase, which is above 1 for a word such as "defective"."""
    plain = [phrase.removeprefix(NEGATED) for phrase in phrases]
    words = list(dict.fromkeys(x for x in plain if " " not in x))[:MOST_WORDS]
    bad, good = (encode(list(side)) for side in zip(*CONTRASTING_WORDS, strict=True))
    found = encode(words) @ (bad - good).mean(0)
    scores = (found - np.median(found)) / (LEAST_DEVIATIONS * found.std() + 1e-9)
    score_of = dict(zip(words, scores, strict=True))
    return np.array([score_of.get(word, 0) for word in plain], np.float32)
