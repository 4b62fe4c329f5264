"""A theme's name, and whether it only says how much the writer liked the thing."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

NAME_PARTS, NAMING_SENTENCES, USUAL_SENTENCES = 3, 400, 50_000
STEM_CHARS = 5
LEAST_SHARE = 0.04  # of a theme's sentences. A rarer phrase is one writer's turn of speech.
_WORD = re.compile(r"\w+(?:['’]\w+)?")  # noqa: RUF001
_FILLERS = ENGLISH_STOP_WORDS - {"back", "not", "never", "off", "fire", "thin", "thick"}
_FILLERS |= {"i'm", "i've", "it's", "i'd", "i'll", "that's", "just", "really", "does", "did", "got"}
_FILLERS |= {"thing", "things"}
_VERDICTS = re.compile(
    r"(?:lov|lik|hat|recommend|pleas|satisf|disappoint|impress|amaz|enjoy|thank|regret|suck|frustrat)\w*|"
    r"(?:perfect|great|nice|high|definite|absolute)(?:ly)?|stars?|rating|gave|give|giving|\d|"
    r"good|excellent|awesome|wonderful|fantastic|superb|best|happy|glad|fine|ok|okay|decent|bad|"
    r"terrible|awful|horrible|worst|poor|junk|not|product|item|purchase|buy|overall|works?|job|"
    r"useless|worthless|expect\w*|surpris\w*|"
    r"pretty|wrong|go|can't|don't|wouldn't|beat|ask|complaints?|far"
)


def _phrases(sentence: str) -> set[tuple[str, ...]]:
    """Of one to three words, which neither begin nor end with a filler."""
    words = _WORD.findall(sentence.lower())
    return {
        tuple(words[start:end])
        for start in range(len(words))
        if words[start] not in _FILLERS
        for end in range(start + 1, min(start + 3, len(words)) + 1)
        if words[end - 1] not in _FILLERS
    } - {("not",)}


class Namer:
    def __init__(self, sentences: Sequence[str]) -> None:
        usual = sentences[:USUAL_SENTENCES]
        self.total, self.everywhere = len(usual), Counter(p for x in usual for p in _phrases(x))

    def parts(self, sentences: Sequence[str]) -> list[str]:
        """The phrases that most set the sentences apart, with no word twice."""
        examples = sentences[:: len(sentences) // NAMING_SENTENCES + 1]
        counts = Counter(phrase for sentence in examples for phrase in sorted(_phrases(sentence)))

        def distinctiveness(phrase: tuple[str, ...]) -> float:
            share = counts[phrase] / len(examples)
            lift = math.log(share * self.total / (self.everywhere[phrase] + 1))
            return share * lift * len(phrase) ** 0.7

        chosen: list[tuple[str, ...]] = []
        least = max(2, LEAST_SHARE * len(examples))
        repeated = (phrase for phrase, count in counts.items() if count >= least)
        for phrase in sorted(repeated, key=distinctiveness, reverse=True):
            stems = {word[:STEM_CHARS] for earlier in chosen for word in earlier}
            if len(chosen) < NAME_PARTS and not any(word[:STEM_CHARS] in stems for word in phrase):
                chosen.append(phrase)
        return list(map(" ".join, chosen))


def coverage(parts: Sequence[str], sentences: Sequence[str]) -> float:
    """The share of the sentences that have a part of the name, or a word that begins like one."""
    starts = [part if " " in part else part[:STEM_CHARS] for part in parts]
    rule = re.compile("|".join(rf"\b{re.escape(start)}" for start in starts), re.IGNORECASE)
    return sum(bool(rule.search(x)) for x in sentences) / len(sentences) if parts else 0


def restates_rating(parts: Sequence[str]) -> bool:
    """As "five stars" and "highly recommend" do. It knows only English."""

    def is_verdict(part: str) -> bool:
        return all(word in _FILLERS or _VERDICTS.fullmatch(word) for word in part.split())

    return (
        bool(parts) and is_verdict(parts[0]) and sum(map(is_verdict, parts)) >= min(len(parts), 2)
    )
