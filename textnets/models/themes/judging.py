"""Tones that come from a judge. `theming/calibration.py` fits them to a corpus's ratings."""

from dataclasses import dataclass

import numpy as np
import torch

from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judge import Judge, log_odds_of
from textnets.models.themes.phrases import Vocabulary

PRAISE_ODDS, LEAST_JUDGED_TONE = 2.0, 1.0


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
    least_odds: float  # of a complaint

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

    def tones(self, odds: np.ndarray) -> np.ndarray:
        """They are 0 for the clauses that are neither complaints nor praise."""
        excess = odds - [self.least_odds, PRAISE_ODDS]
        complaint, praise = np.where(excess >= 0, excess + LEAST_JUDGED_TONE, 0).T
        return np.where(praise > 0, praise, -complaint)[:, None].astype(np.float32)
