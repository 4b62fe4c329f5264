"""Everything that defines a run, and the plan of steps that follows from it and a corpus's size."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from textnets.features.featurizer import FeatureSettings
from textnets.models.char_lm import CharLMSettings
from textnets.models.kinds import KINDS, ModelSettings


@dataclass(frozen=True)
class TrainSettings:
    """None means: chosen from the model or the corpus, as `Plan.of` shows."""

    batch_size: int | None = field(default=None, metadata={"ge": 1})
    micro_batch_size: int | None = field(default=None, metadata={"ge": 1})
    seq_length: int = field(default=128, metadata={"ge": 1})
    epochs: float | None = field(default=None, metadata={"gt": 0})
    max_steps: int | None = field(default=None, metadata={"ge": 1})
    max_bytes: int | None = field(default=None, metadata={"ge": 1})
    data_fraction: float = field(default=1.0, metadata={"gt": 0, "le": 1})
    optimizer: Literal["adam", "sgd"] = "adam"
    lr: float | None = field(default=None, metadata={"gt": 0})
    schedule: Literal["linear", "steps", "constant"] = "linear"
    warmup: float = field(default=0.0, metadata={"ge": 0, "lt": 1})
    weight_decay: float = field(default=0.0, metadata={"ge": 0})
    clip_norm: float | None = field(default=None, metadata={"gt": 0})
    patience: int | None = field(default=None, metadata={"ge": 1})
    checkpoint_every: int | None = field(default=None, metadata={"ge": 1})
    seed: int = field(default=0, metadata={"ge": 0, "lt": 2**32})


@dataclass(frozen=True)
class Settings:
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    features: FeatureSettings | None = None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        model, features = stored["model"], stored["features"]
        return cls(
            KINDS[model["kind"]](**model),
            TrainSettings(**stored["train"]),
            features and FeatureSettings(**features),
        )

    @property
    def is_language_model(self) -> bool:
        return isinstance(self.model, CharLMSettings)

    @property
    def metric(self) -> str:
        """The validation score that chooses checkpoints, trials and champions."""
        return "val_bits_per_byte" if self.is_language_model else "val_accuracy"

    def flat(self) -> dict[str, Any]:
        return {
            f"{section}.{key}": value
            for section, values in asdict(self).items()
            for key, value in (values or {}).items()
        }


def merit(metric: str, score: float) -> float:
    """A score turned so that more is better."""
    return -score if metric.endswith("bits_per_byte") else score
