"""The loss of `--supervise`. Its batches also hold the teacher's word scores."""

from typing import cast

from torch import Tensor

from textnets.models.lstm.network import CharLM
from textnets.models.network import Network
from textnets.models.tasks import NEXT_BYTE
from textnets.training.loss_terms import Batch, LossTerm

SUPERVISION, USUAL_WEIGHT = "supervision", 2.0


def _word_scores(network: Network, batch: Batch) -> Tensor:
    head, (_, scores, weights) = cast(CharLM, network).supervised, batch.inputs
    assert head
    errors = head.word_score(batch.sites["hidden"]).float() - scores
    return (errors.square().mean(-1) * weights).sum()


LOSS_TERMS = [LossTerm(SUPERVISION, (NEXT_BYTE,), _word_scores)]
