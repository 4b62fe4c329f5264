"""What `--supervise` adds to an LSTM: a unit for a concept, and a way to write for a class."""

import numpy as np
import torch
from torch import Tensor, nn

BYTES_PER_WORD = 5
GUIDE_UNITS = 128


def length_scale(bytes_read: np.ndarray) -> np.ndarray:
    """A sum over words is divided by this, so that long and short texts share one threshold."""
    return np.sqrt(bytes_read / BYTES_PER_WORD)


class SupervisedHead(nn.Module):
    """Two classes share one unit, which is above 0 for the second. More classes have one each."""

    bias: Tensor

    def __init__(self, units: int, classes: int) -> None:
        super().__init__()
        self.width = 1 if classes == 2 else classes
        self.word_score = nn.Linear(units, self.width)  # of the word that has just ended
        self.register_buffer("bias", torch.zeros(self.width))
        self.guide_in = nn.Linear(units, GUIDE_UNITS)
        self.guide_class = nn.Parameter(torch.randn(classes, GUIDE_UNITS))
        self.guide_out = nn.Linear(GUIDE_UNITS, 256, bias=False)
        nn.init.zeros_(self.guide_out.weight)

    def units(self, word_scores: np.ndarray) -> np.ndarray:
        """Returns the running sum of a text's (bytes, width) scores: a cell that never forgets."""
        scale = length_scale(np.arange(1, len(word_scores) + 1))[:, None]
        return (word_scores.cumsum(0) / scale + self.bias.cpu().numpy()).astype(np.float32)

    def logit_shift(self, hiddens: Tensor, classes: Tensor) -> Tensor:
        """Returns how knowing the text's class changes the logits of the next byte."""
        known = nn.functional.embedding(classes, self.guide_class)
        return self.guide_out((self.guide_in(hiddens) + known).relu()) / GUIDE_UNITS**0.5

    def guidance(self, wanted: int, strength: float, hiddens: Tensor) -> Tensor:
        """Classifier-free guidance (Ho and Salimans 2022), against the mean of all classes."""
        every = torch.arange(len(self.guide_class), device=hiddens.device)
        shifts = self.logit_shift(hiddens[:, None], every)
        return shifts.mean(1) + strength * (shifts[:, wanted] - shifts.mean(1))
