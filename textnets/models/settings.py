"""Everything that defines a run. A trained model keeps it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from textnets.features.featurizer import FeatureSettings
from textnets.models.classifier import Classifier
from textnets.models.kinds import Kind, ModelSettings, build_model, kind_named
from textnets.models.network import Network
from textnets.models.tasks import LABEL_SET, Task

BUDGET_KEYS = ("train.epochs", "train.max_steps", "train.max_bytes")
WATCHED_FIGURES = ("best_unit_mcc", "all_units_mcc")  # each logged as CONCEPT/FIGURE
# Unknown to format version 1. A run or model that lacks one was made with the value here.
LATER_KEYS = {
    "train.metric": None,
    "train.folds": 0,
    "train.min_gain": 0.0,
    "train.multi_label": False,
    "features.encoder": None,
    "features.tokeniser": 1,
    "model.solver_bytes": 0,
    "model.svm_cost": 0.5,
    "model.num_layers": 1,
    "train.parent": None,
}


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
    folds: int = field(default=0, metadata={"ge": 0})  # to cross-validate in, if labels are few
    min_gain: float = field(default=0.0, metadata={"ge": 0})  # that `patience` counts as one
    multi_label: bool = False  # follows the corpus
    parent: str | None = None  # the model whose weights the run starts from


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
        """Without the later keys that say nothing new, so that older releases open the rest."""
        stored = asdict(self)
        for key in LATER_KEYS.keys() & self.flat().keys() - self.later_keys_in_use:
            section, name = key.split(".")
            del stored[section][name]
        return stored

    @property
    def later_keys_in_use(self) -> set[str]:
        values = self.flat()
        return {key for key, old in LATER_KEYS.items() if values.get(key, old) != old}

    @property
    def task(self) -> Task:
        return LABEL_SET if self.train.multi_label else self.kind.task

    @property
    def source_key(self) -> str | None:
        """The setting that names another model which this one reads through, if any does."""
        if self.kind.has_source:
            return "model.source"
        return "features.encoder" if self.features and self.features.encoder else None

    def build(self, inputs: Any, classes: int) -> Network:
        network = build_model(self.model, inputs, classes, self.train.seed)
        if self.train.multi_label and isinstance(network, Classifier):
            network.use_label_sets(classes)
        return network

    @property
    def kind(self) -> Kind:
        return kind_named(self.model.kind)

    @property
    def metric(self) -> str:
        """The validation figure that chooses checkpoints, trials and champions."""
        figures = self.task.figures
        wanted = self.train.metric or next(iter(figures))
        return f"val_{wanted}" if f"val_{wanted}" in figures else wanted

    @property
    def watched_concept(self) -> str | None:
        """The one that the metric is about, if any."""
        concept, _, figure = self.metric.partition("/")
        return concept if figure in WATCHED_FIGURES else None

    def flat(self) -> dict[str, Any]:
        return {
            f"{section}.{key}": value
            for section, values in asdict(self).items()
            for key, value in (values or {}).items()
        }
