"""What `--supervise` adds to an LSTM: a unit for a concept."""

import numpy as np
import torch
from torch import Tensor, nn

BYTES_PER_WORD = 5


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

    def units(self, word_scores: np.ndarray) -> np.ndarray:
        """Returns the running sum of a text's (bytes, width) scores: a cell that never forgets."""
        scale = length_scale(np.arange(1, len(word_scores) + 1))[:, None]
        return (word_scores.cumsum(0) / scale + self.bias.cpu().numpy()).astype(np.float32)
