"""The weights that Radford et al. 2017 released, as a textnets model."""

import io
from collections.abc import Callable

import numpy as np
import torch

from textnets.errors import UserError
from textnets.models.lstm.network import CharLM, CharLMSettings
from textnets.models.settings import Settings

FILES = 15
# Each parameter's files, which are joined along their last axis.
_LAYOUT = {
    "embedding": [0],
    "w_x.weight": [1],
    "w_h.weight": [2, 3, 4, 5],
    "w_mx.weight": [6],
    "w_mh.weight": [7],
    "bias": [8],
    "w_x.gain": [9],
    "w_h.gain": [10],
    "w_mx.gain": [11],
    "w_mh.gain": [12],
    "output.weight": [13],
    "output.bias": [14],
}


def read_openai_weights(read: Callable[[str], bytes], folder: str) -> tuple[Settings, CharLM]:
    try:
        arrays = [np.load(io.BytesIO(read(f"{n}.npy"))) for n in range(FILES)]
        weights = {
            name: torch.from_numpy(np.concatenate([arrays[n] for n in files], axis=-1))
            for name, files in _LAYOUT.items()
        }
        weights["output.weight"] = weights["output.weight"].T
        settings = CharLMSettings("char-mlstm", len(arrays[7]), arrays[0].shape[1])
        network = CharLM(settings)
        network.load_state_dict(weights)
    except (OSError, ValueError, EOFError, IndexError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{folder} does not hold OpenAI's weights ({error}). Give the folder with 0.npy to "
            "14.npy, from github.com/openai/generating-reviews-discovering-sentiment."
        ) from error
    return Settings(settings), network
