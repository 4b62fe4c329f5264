"""Everything that defines a run, and the plan of steps that follows from it and a corpus's size."""

import math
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


@dataclass(frozen=True)
class Plan:
    settings: TrainSettings
    metric: str
    batch_size: int
    steps: int
    lr: float
    bytes_per_step: float
    rungs: tuple[int, ...]  # steps at which a sweep compares its trials

    @classmethod
    def of(
        cls, settings: Settings, rows: int, size: int, rung_shares: tuple[float, ...] = ()
    ) -> "Plan":
        """For a training split of `rows` texts and `size` bytes."""
        train = settings.train
        batch_size = train.batch_size or 2 ** min(max(round(math.log2(rows / 3) / 2), 4), 10)
        if isinstance(settings.model, CharLMSettings):
            # From 5e-3 at 128 units to Radford et al.'s 5e-4 at 4096.
            lr = train.lr or min(5e-3 * (128 / settings.model.num_units) ** (2 / 3), 1e-2)
            bytes_per_step = float(batch_size * train.seq_length)
            steps_per_epoch = size / bytes_per_step
        else:
            lr = train.lr or 3e-3
            batch_size = min(batch_size, rows)
            bytes_per_step = batch_size * size / rows
            steps_per_epoch = rows / batch_size
        limits = [train.max_steps, train.max_bytes and train.max_bytes / bytes_per_step]
        epochs = train.epochs or min(max(1000 / math.sqrt(rows), 2), 40)
        steps = math.ceil(min(filter(None, limits), default=epochs * steps_per_epoch))
        if settings.model.kind == "naive-bayes":  # a second pass would only count words again
            steps = min(steps, math.ceil(steps_per_epoch))
        rungs = tuple(math.ceil(share * steps) for share in rung_shares)
        return cls(train, settings.metric, batch_size, steps, lr, bytes_per_step, rungs)

    def rate_factor(self, steps_done: int) -> float:
        done = steps_done / self.steps
        if self.settings.schedule == "steps":
            factor = 0.1 ** ((done >= 0.5) + (done >= 0.75))
        else:
            factor = 1 - done if self.settings.schedule == "linear" else 1
        return factor * min(1, (steps_done + 1) / max(self.settings.warmup * self.steps, 1))

    def checkpoints_at(self, step: int) -> bool:
        if step == self.steps or step in self.rungs:
            return True
        if every := self.settings.checkpoint_every or (1000 if self.steps > 8000 else None):
            return step % every == 0
        return step * 8 // self.steps > (step - 1) * 8 // self.steps

    def logs_at(self, step: int) -> bool:
        # About 100 points for a short run, and at most 2,000 for a long one.
        return step % max(min(self.steps // 100, 50), self.steps // 2000, 1) == 0
