"""Tones that come from a judge. `theming/calibration.py` fits them to a corpus's ratings."""

from dataclasses import dataclass

import numpy as np
import torch

from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judge import COMPLAINT, Judge, log_odds_of
from textnets.models.themes.phrases import Vocabulary

PRAISE_ODDS, LEAST_ODDS, COSTLY_WORDS_ODDS = 2.0, -1.5, 1.5
CLEAR_TONE, MILD_TONES = 3, (2, 1)  # A step of one in the tone is one in the log odds.


@dataclass(frozen=True)
class PhraseJudge:
    """A logistic regression that stands in where no encoder can become a judge."""

    vocabulary: Vocabulary
    weights: dict[str, np.ndarray]  # of the "phrases", and the "bias"

    def log_odds(self, clauses: list[str]) -> np.ndarray:
        logits = self.vocabulary.bags(clauses).times(self.weights["phrases"]) + self.weights["bias"]
        return log_odds_of(torch.from_numpy(logits))


@dataclass(frozen=True)
class Judging:
    judge: Judge | PhraseJudge
    word_weight: float  # what a clause's tone by its words adds to the judge's log odds
    clear_odds: float  # from which a clause is clearly a complaint

    def odds(
        self, encoder: Encoder | None, clauses: list[str], word_tones: np.ndarray
    ) -> np.ndarray:
        """Returns (clauses, 2) log odds: that each is a complaint, and that it is praise."""
        if not clauses:
            return np.zeros((0, 2))
        if isinstance(self.judge, PhraseJudge):
            judged = self.judge.log_odds(clauses)
        else:
            assert encoder
            judged = encoder.log_odds(self.judge, clauses)
        return judged + self.word_weight * word_tones * [-1, 1]

    def tones(
        self, encoder: Encoder | None, clauses: list[str], word_tones: np.ndarray
    ) -> np.ndarray:
        """They are 0 for the clauses that are neither complaints nor praise. Words that go with
        very low ratings make at least a mild complaint, whatever the judge says."""
        odds = self.odds(encoder, clauses, word_tones)
        complaint, praise = (odds - [self.clear_odds, PRAISE_ODDS] + CLEAR_TONE).T
        complaint *= (complaint >= MILD_TONES[-1]) & (odds[:, COMPLAINT] >= LEAST_ODDS)
        is_costly = -self.word_weight * word_tones[:, 0] >= COSTLY_WORDS_ODDS
        complaint = np.maximum(complaint, is_costly * MILD_TONES[-1])
        return np.where(praise >= CLEAR_TONE, praise, -complaint)[:, None].astype(np.float32)
