"""How mild and how unlike its centre a clause may be, and still have a theme."""

from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from textnets.models.themes.judging import CLEAR_TONE, MILD_TONES
from textnets.models.themes.network import Definition, Members, Rule, members_of
from textnets.models.themes.reader import Read
from textnets.theming.clustering import LEAST_SIMILARITY, Stems
from textnets.theming.key_words import KeyWords
from textnets.theming.sample import Sample

LEAST_OF_USUAL_TONE = 0.4
STRICTER_TONES = (0.55, 0.7)  # as shares of a theme's strong tone, which is its ninth decile
WEAK_EFFECT, LEAST_OF_CLEAR_COST = 0.8, 0.65
CONTENTED = 0.65  # of the way from the lowest rating to the highest
STRICTER_SIMILARITY, TIGHT_SIMILARITY, TIGHT_WORD_SHARE = 0.5, 0.57, 0.5


def _with_tone(theme: Definition, least: float) -> Definition:
    return replace(theme, rules=[replace(theme.rules[0], least_tone=least)])


@dataclass(frozen=True)
class Edges:
    sample: Sample
    is_training: np.ndarray
    read: Read
    key_words: KeyWords
    is_judged: bool

    def strongest(self, owners: np.ndarray, tones: np.ndarray) -> np.ndarray:
        """Returns each training text's highest value."""
        strongest = np.full(len(self.is_training), -np.inf)
        np.maximum.at(strongest, owners, tones)
        return strongest[self.is_training]

    def _are_contented(self, theme: Definition, texts: np.ndarray) -> bool:
        """Whether these training texts have good ratings, although the theme is a complaint."""
        if self.sample.by != "rating" or theme.sign > 0 or not texts.any():
            return False
        stars = self.sample.outcome(None)[self.is_training]
        return bool(stars[texts].mean() > stars.min() + CONTENTED * np.ptp(stars))

    def _stricter_tone(self, theme: Definition, members: Members, target: np.ndarray) -> float:
        """Leaves out a complaint's mildest clauses if they only touch its subject, as "a cheap
        cable" may. Their texts are then contented, and show little effect."""
        least = theme.rules[0].least_tone
        tones = self.strongest(self.sample.clauses.owners[members.clauses], members.tones)
        if self.is_judged or not len(own := tones[tones > -np.inf]):
            return least
        least = max(least, LEAST_OF_USUAL_TONE * float(np.median(own)))
        for cut in (share * float(np.quantile(own, 0.9)) for share in STRICTER_TONES):
            if self._are_contented(theme, is_mild := (tones >= least) & (tones < cut)):
                is_weak = target[is_mild].mean() < WEAK_EFFECT * target[tones >= cut].mean()
                least = cut if is_weak else least
        return least

    def _stricter_similarity(self, theme: Definition, members: Members) -> float:
        """Leaves out a complaint's least typical clauses for the same reason."""
        own = self.strongest(self.sample.clauses.owners[members.clauses], members.similarities)
        is_loose = self._are_contented(theme, (own > 0) & (own < STRICTER_SIMILARITY))
        return STRICTER_SIMILARITY if is_loose else LEAST_SIMILARITY

    def _narrowed(self, theme: Definition, members: Members, target: np.ndarray) -> Definition:
        tone = self._stricter_tone(theme, members, target)
        rule = Rule(theme.rules[0].centres, tone, self._stricter_similarity(theme, members))
        return replace(theme, rules=[self.key_words.added_to(rule, members)])

    def _milder(self, theme: Definition, members: Members, target: np.ndarray) -> Definition:
        """Takes in the clauses that the judge doubts, if they cost what the clear ones do."""
        tones = self.strongest(self.sample.clauses.owners[members.clauses], members.tones)
        clear, least = target[tones >= CLEAR_TONE], CLEAR_TONE
        for cut in MILD_TONES if len(clear) else ():
            if len(mild := target[(tones >= cut) & (tones < least)]):
                error = clear.std() / len(mild) ** 0.5
                if mild.mean() - error < LEAST_OF_CLEAR_COST * clear.mean():
                    break
            least = cut
        return _with_tone(theme, least)

    def _is_tight(self, theme: Definition, members: Members) -> bool:
        """Whether its held-out clauses lie near it, or most have one key word. Any few clauses
        lie near their own mean, so only held-out ones can show a mixed bag."""
        if self.sample.by != "rating":  # A class's themes may be as broad as the class.
            return True
        is_held_out = ~self.is_training[self.sample.clauses.owners[members.clauses]]
        words = self.read.words[self.read.clauses.searchsorted(members.clauses[is_held_out])]
        stems = Stems.of([own.intersection(theme.rules[0].key_words) for own in words])
        return bool(len(words)) and (
            max(stems.counts.values(), default=0) >= TIGHT_WORD_SHARE * len(words)
            or bool(members.similarities[is_held_out].mean() >= TIGHT_SIMILARITY)
        )

    def drawn(self, themes: list[Definition], target: np.ndarray) -> list[Definition]:
        """The themes have one outcome and sign, and `target` is as in `Search.themes`."""
        themes = list(map(self._narrowed, themes, members_of(themes, self.read), repeat(target)))
        if self.is_judged and all(theme.sign < 0 for theme in themes):
            widest = members_of([_with_tone(x, MILD_TONES[-1]) for x in themes], self.read)
            themes = list(map(self._milder, themes, widest, repeat(target)))
        return [
            replace(theme, is_sound=theme.is_sound and self._is_tight(theme, members))
            for theme, members in zip(themes, members_of(themes, self.read), strict=True)
        ]
