"""Shifting a classifier's decisions so that a rare class counts as much as a common one."""

import torch.nn.functional as F
from torch import Tensor

from textnets.models.tasks import macro_f1

STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
NUDGES = (0, -0.25, 0.25, -0.5, 0.5, -1, 1)
LEAST_ROWS = 20  # of a class whose own offset is fitted; with fewer it would fit their noise


def macro_f1_offsets(logits: Tensor, labels: Tensor) -> Tensor:
    """Undoes part of each class's prior (Menon et al. 2021), and then nudges each large class."""
    classes = logits.shape[1]
    counts = labels.bincount(minlength=classes)
    rarity = -(counts + 1).double().log()

    def score(offsets: Tensor) -> float:
        return macro_f1(logits + offsets, labels)

    offsets = max((strength * (rarity - rarity.mean()) for strength in STRENGTHS), key=score)
    for label in (counts >= LEAST_ROWS).nonzero()[:, 0]:
        offsets = max((offsets + x * F.one_hot(label, classes) for x in NUDGES), key=score)
    return offsets
