"""Everything that defines a run. A trained model keeps it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from textnets.features.featurizer import FeatureSettings
from textnets.models.kinds import Kind, ModelSettings, kind_named

BUDGET_KEYS = ("train.epochs", "train.max_steps", "train.max_bytes")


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
    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    lr: float | None = field(default=None, metadata={"gt": 0})
    schedule: Literal["linear", "steps", "constant"] = "linear"
    warmup: float = field(default=0.0, metadata={"ge": 0, "lt": 1})
    weight_decay: float = field(default=0.0, metadata={"ge": 0})
    clip_norm: float | None = field(default=None, metadata={"gt": 0})
    patience: int | None = field(default=None, metadata={"ge": 1})
    checkpoint_every: int | None = field(default=None, metadata={"ge": 1})
    seed: int = field(default=0, metadata={"ge": 0, "lt": 2**32})
    metric: str | None = None


@dataclass(frozen=True)
class Settings:
    model: ModelSettings
    train: TrainSettings = TrainSettings()
    features: FeatureSettings | None = None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Settings":
        model, features = stored["model"], stored["features"]
        return cls(
            kind_named(model["kind"]).settings(**model),
            TrainSettings(**stored["train"]),
            features and FeatureSettings(**features),
        )

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        if self.train.metric is None:  # so that releases without this setting open the rest
            del stored["train"]["metric"]
        return stored

    @property
    def kind(self) -> Kind:
        return kind_named(self.model.kind)

    @property
    def metric(self) -> str:
        """The validation figure that chooses checkpoints, trials and champions."""
        figures = self.kind.task.figures
        wanted = self.train.metric or next(iter(figures))
        return f"val_{wanted}" if f"val_{wanted}" in figures else wanted

    def flat(self) -> dict[str, Any]:
        return {
            f"{section}.{key}": value
            for section, values in self.to_dict().items()
            for key, value in (values or {}).items()
        }
