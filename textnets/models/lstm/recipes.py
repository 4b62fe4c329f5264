"""The byte-level language models of Radford et al. 2017."""

from textnets.models.kinds import Kind
from textnets.models.lstm.network import CharLM, CharLMSettings
from textnets.models.lstm.units import LSTMUnits
from textnets.models.tasks import NEXT_BYTE

PAPERS_TRAINING = {
    "train.optimizer": "adam",
    "train.batch_size": 64,
    "train.seq_length": 128,
    "train.weight_decay": 0.0,
}


def _rate_for_width(settings: CharLMSettings, optimizer: str) -> float:
    narrowness = 128 / settings.num_units
    if optimizer == "muon":
        return 0.02 * min(4 * narrowness, 1) ** 0.5  # measured up to 512 units, where it is level
    return min(5e-3 * narrowness ** (2 / 3), 1e-2)  # Radford et al.'s 5e-4 at 4096 units


KINDS = [
    Kind(
        name,
        CharLMSettings,
        build=lambda settings, _featurizer, _classes: CharLM(settings),
        task=NEXT_BYTE,
        reads=(),
        recipe={  # the batch size follows from the budget
            "train.optimizer": "muon",
            "train.seq_length": 64,
            "train.weight_decay": 0.03,
            "train.epochs": 1,
            "train.clip_norm": 1.0,
        },
        variants={name.replace("char", "paper"): PAPERS_TRAINING},
        default_lr=_rate_for_width,
        keys_beside_weights=("model.num_classes",),
        probeable=LSTMUnits,
        predicts_on_gpu=True,
        is_timed_on_cpu=True,
        small_settings={"model.num_units": 32},
        # A mean over many bytes, since only small gradients show an underflow.
        doctor_settings={"model.num_units": 32, "train.batch_size": 2048, "train.seq_length": 32},
    )
    for name in ("char-lstm", "char-mlstm")
]
