"""The loss of `--supervise`. Its batches also hold the teacher's word scores and verdicts."""

from typing import cast

import torch.nn.functional as F
from torch import Tensor

from textnets.models.lstm.network import CharLM
from textnets.models.network import Network
from textnets.models.tasks import NEXT_BYTE
from textnets.training.loss_terms import Batch, LossTerm

USUAL_WEIGHTS = {"supervision": 2.0, "guidance": 1.0}


def _word_scores(network: Network, batch: Batch) -> Tensor:
    head, (_, scores, weights, _) = cast(CharLM, network).supervised, batch.inputs
    assert head
    errors = head.word_score(batch.sites["hidden"]).float() - scores
    return (errors.square().mean(-1) * weights).sum()


def _next_byte_given_class(network: Network, batch: Batch) -> Tensor:
    head, classes = cast(CharLM, network).supervised, batch.inputs[-1]
    assert head
    logits = batch.outputs.detach() + head.logit_shift(batch.sites["hidden"].detach(), classes)
    return F.cross_entropy(logits.flatten(0, 1), batch.targets.flatten(), reduction="sum")


LOSS_TERMS = [
    LossTerm("supervision", (NEXT_BYTE,), _word_scores),
    LossTerm("guidance", (NEXT_BYTE,), _next_byte_given_class),
]
