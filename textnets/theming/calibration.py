"""How far a corpus's ratings bear a judge out. Nothing here reads a held-out rating."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.isotonic import isotonic_regression

from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judge import COMPLAINT, PRAISE, Judge
from textnets.models.themes.judging import LEAST_ODDS, Judging, PhraseJudge
from textnets.models.themes.reader import unit_length

WORD_WEIGHT = 2  # in log odds, for each deviation of the ratings
LEAST_OF_WORDS_CORRELATION = 0.5
ODDS_BANDS = np.arange(-2.5, 4)  # where each begins
MOST_ODDS, LEAST_OF_CLEAREST_COST = 2.5, 0.55


class Judged(NamedTuple):
    """The training clauses that a judge is to read."""

    clauses: list[str]
    word_tones: np.ndarray
    summing: Any  # a sparse matrix that turns the clauses' values into those of their texts
    text_sizes: np.ndarray  # in clauses of any kind


def _clear_odds(odds: np.ndarray, judged: Judged, ratings: np.ndarray) -> float:
    """Returns the log odds from which a complaint costs most of what the clearest ones cost.

    Where complaints are rare, most of the doubtful ones are false, and so they cost little.
    """
    bands = np.digitize(odds, ODDS_BANDS)[:, None] == np.arange(1, len(ODDS_BANDS) + 1)
    if not (is_used := bands.any(0)).any():
        return MOST_ODDS
    bands = bands[:, is_used].astype(np.float32)
    controls = np.ones_like(ratings), np.log(judged.text_sizes.clip(1))
    slopes = np.linalg.lstsq(np.column_stack([*controls, judged.summing @ bands]), ratings)[0]
    costs = isotonic_regression(-slopes[len(controls) :], sample_weight=bands.sum(0))
    least = np.interp(LEAST_OF_CLEAREST_COST * costs[-1], costs, ODDS_BANDS[is_used] + 0.5)
    return float(np.clip(least, LEAST_ODDS, MOST_ODDS))


def calibrated(
    judge: Judge | PhraseJudge, encoder: Encoder | None, judged: Judged, ratings: np.ndarray
) -> Judging | None:
    """Returns None if the ratings disagree with the judge, as in a language that it cannot read.

    `ratings` are centred.
    """
    alone = Judging(judge, 0, MOST_ODDS)
    chances = expit(alone.odds(encoder, judged.clauses, judged.word_tones))
    tones = np.column_stack([chances[:, PRAISE] - chances[:, COMPLAINT], judged.word_tones])
    sums = judged.summing @ tones
    of_judge, of_words = unit_length((sums - sums.mean(0)).T) @ ratings
    if of_judge <= LEAST_OF_WORDS_CORRELATION * max(of_words, 0):
        return None
    judging = replace(alone, word_weight=WORD_WEIGHT / float(ratings.std()))
    odds = judging.odds(encoder, judged.clauses, judged.word_tones)[:, COMPLAINT]
    return replace(judging, clear_odds=_clear_odds(odds, judged, ratings))
