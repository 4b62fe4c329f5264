"""A theme's name, and whether it only says how much the writer liked the thing."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from textnets.features.text import composed, words
from textnets.models.themes.clauses import width_of
from textnets.models.themes.network import Members
from textnets.models.themes.phrases import NEGATIONS
from textnets.models.themes.reader import Reader, unit_length
from textnets.theming.sample import Sample

USUAL_CLAUSES, NAMING_CLAUSES, NAME_WIDTH, MOST_NAME_WIDTH = 50_000, 30, 30, 60
COMMON_SHARE, VERY_COMMON_SHARE, SHORT_WORD, LEAST_LIFT = 0.01, 0.03, 3, 2
RARE_SHARE, ENOUGH_SHARE, BLEMISH_COST, RANK_COST = 0.1, 0.5, 0.15, 0.01
RESTATING_SHARE, RESTATING_CLAUSES = 0.4, 200
_WORD = re.compile(r"\w+(?:['’]\w+)?")  # noqa: RUF001
_FILLERS = ENGLISH_STOP_WORDS - {"back", "off", "fire", "thin", "thick", "empty", "full"}
_FILLERS |= {"just", "really", "does", "did", "got", "thing", "things", "bit", "quite", "simply"}
_CONTRACTED = {"don", "doesn", "didn", "isn", "wasn", "weren", "aren", "won", "wouldn", "couldn"}
EMPTY_WORDS = _FILLERS | NEGATIONS | _CONTRACTED | {"ve", "ll", "little", "lot", "way", "use"}
_VERDICTS = re.compile(
    r"(?:lov|lik|hat|recommend|pleas|satisf|disappoint|impress|amaz|enjoy|thank|regret|suck)\w*|"
    r"(?:perfect|great|nice|high|definite|absolute|total|extreme|certain|honest)(?:ly)?|\d|"
    r"good|excellent|awesome|wonderful|fantastic|superb|best|better|happy|glad|fine|ok|okay|"
    r"decent|bad|terrible|awful|horrible|worse|worst|poor|junk|garbage|useless|worthless|special|"
    r"(?:product|item|purchas|buy|expect|surpris|frustrat|complain|suggest|experience|problem|issue)\w*|"
    r"overall|job|pretty|wrong|go|beat|ask|far|sorry|avoid|big|huge|look|try|place|"
    r"(?:i|it|you|they|that|we)['’]\w+|\w+n['’]t"  # noqa: RUF001
)
_KEPT_IN_NAMES = {"i", "it", "we", "you", "they", "too", "bad", "all", "be", "one"}
_KEPT_IN_NAMES |= {"a", "the", "this", "these", "my", "use", "me", "off", "back"}
_HEDGE = re.compile(r"(?i)\b(?:may|maybe|might|perhaps|possibl[ey]|probably|if)\b")
# It shouts, has a sentence's end within it, or leans on another clause.
_POOR_NAME = re.compile(r"[A-Z]{2} [A-Z]{2}|[.!?(] ?\w|^(?i:because|since|which|though|as|and|so) ")
_ABOUT_THE_RATING = re.compile(r"(?i)\b(?:stars?|rating|recommend\w*)\b")


def restates_rating(clauses: Sequence[str], sign: int) -> bool:
    """As "five stars" and "I was disappointed" do. It knows only English."""

    def is_verdict(clause: str) -> bool:
        # "It works" is mere praise, and "it does not work" is a fault.
        own = [x for x in _WORD.findall(clause.lower()) if sign < 0 or not x.startswith("work")]
        is_bare = all(word in _FILLERS or _VERDICTS.fullmatch(word) for word in own)
        return is_bare or bool(_ABOUT_THE_RATING.search(clause))

    some = clauses[:: len(clauses) // RESTATING_CLAUSES + 1]
    return sum(map(is_verdict, some)) > RESTATING_SHARE * len(some)


def by_typicality(members: Members, sample: Sample, sign: int, label: str | None) -> list[int]:
    """Returns a theme's clauses. The first are near its middle, clear in tone, short, sure of
    what they say, and from texts whose rating or label agrees with the theme."""
    clauses, outcome = sample.clauses, np.nan_to_num(sign * sample.outcome(label))
    agreement = (outcome[clauses.owners[members.clauses]] - outcome.min()) / (np.ptp(outcome) or 1)
    nearness = members.vectors @ unit_length(members.vectors.sum(0))
    clarity = members.tones.argsort().argsort() / max(len(nearness), 1)
    widths = np.array([width_of(clauses.texts[at]) for at in members.clauses])
    too_long = (widths - NAME_WIDTH).clip(0) / NAME_WIDTH
    is_hedged = np.array([bool(_HEDGE.search(clauses.texts[at])) for at in members.clauses], bool)
    scores = nearness + 0.15 * clarity + 0.3 * agreement.clip(max=0.75) - 0.05 * too_long
    scores -= 0.15 * is_hedged
    return members.clauses[np.argsort(-scores, kind="stable")].tolist()


def _word_counts(clauses: Sequence[str]) -> Counter[str]:
    return Counter(word for clause in clauses for word in {*words(clause.lower())})


class Namer:
    def __init__(self, clauses: Sequence[str], reader: Reader) -> None:
        usual, self.products = clauses[:USUAL_CLAUSES], reader.products
        self.total, self.everywhere = len(usual), _word_counts(usual)
        self.scale = len(usual) / len(clauses)
        strengths = np.abs(reader.screen_weights[-1]).max(1)
        strong = np.flatnonzero(strengths > 0.35 * strengths.max())
        self.toned = {reader.vocabulary.phrases[at] for at in strong}

    def _padding(self, clauses: Sequence[str]) -> set[str]:
        """Returns the words that say nothing of this theme, in whatever language."""
        found = set()
        for word, count in _word_counts(clauses).items():
            elsewhere = (self.everywhere[word] - count * self.scale) / self.total
            is_short = width_of(word) == len(word) <= SHORT_WORD
            is_plain = elsewhere >= COMMON_SHARE and count / len(clauses) < LEAST_LIFT * elsewhere
            if is_plain or (is_short and elsewhere >= VERY_COMMON_SHARE):
                found.add(word)
        return found - NEGATIONS - _KEPT_IN_NAMES

    def name(self, clauses: Sequence[str], taken: Collection[str]) -> str:
        """Returns a typical clause that makes a short new name, without padding at its ends."""
        padding, counts = self._padding(clauses), _word_counts(clauses)

        def generality(name: str) -> float:
            """A name should have the words of the whole theme, and none of one text alone."""
            own = {x for x in words(name.lower()) if width_of(x) > 1} - padding - EMPTY_WORDS
            shares = [0 if self.products.named_in(x) else counts[x] / len(clauses) for x in own]
            blemishes = sum(x < RARE_SHARE for x in shares) + bool(_POOR_NAME.search(name))
            too_long = max(width_of(name) / NAME_WIDTH - 1, 0)
            return min(max(shares, default=0), ENOUGH_SHARE) - BLEMISH_COST * (blemishes + too_long)

        scores: dict[str, float] = {}
        for rank, clause in enumerate(map(composed, clauses[:NAMING_CLAUSES])):
            name = _trimmed(clause, padding, self.toned).replace(";", ",")
            is_cut_short = words(name)[-1:] != words(clause)[-1:]
            scores.setdefault(
                name, generality(name) - RANK_COST * rank - BLEMISH_COST * is_cut_short
            )
        names = sorted(scores, key=lambda name: -scores[name])
        free = [name for name in names if name and name.lower() not in taken]
        short = (
            x for x in free if width_of(x) <= MOST_NAME_WIDTH and len(words(x)) > 2 and "," not in x
        )
        return next(short, min(free, key=len, default=f"{names[0]} ({len(taken) + 1})"))


def _trimmed(clause: str, padding: Collection[str], toned: Collection[str]) -> str:
    """A last word stays if it has a tone, as "slow" has, or is negated, as in "not very good"."""
    found, spans = words(clause), [(0, 0)]
    for word in found:
        start = clause.index(word, spans[-1][1])
        spans.append((start, start + len(word)))
    lowered, first, last = [word.lower() for word in found], 0, len(found) - 1

    def is_joined(at: int) -> bool:
        """Whether this word and the next are one, as in "it's"."""
        return clause[spans[at + 1][1] : spans[at + 2][0]] in ("'", "\u2019", "-")

    while last - first > 1 and lowered[first] in padding and not is_joined(first):
        first += 1
    while last - first > 1 and lowered[last] in padding and not is_joined(last - 1):
        if lowered[last] in toned or {*lowered[max(last - 2, 0) : last]} & {*NEGATIONS, "t"}:
            break
        last -= 1
    return clause[spans[first + 1][0] : spans[last + 1][1]] if found else clause
