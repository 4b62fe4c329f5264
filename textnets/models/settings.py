"""Everything that defines a run. A trained model keeps it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, cast

from textnets.features.featurizer import FeatureSettings
from textnets.models.classifier import Classifier
from textnets.models.kinds import Kind, ModelSettings, build_model, kind_named
from textnets.models.network import Network
from textnets.models.tasks import LABEL_SET, MACRO_F1, Metric, Task

BUDGET_KEYS = ("train.epochs", "train.max_steps", "train.max_bytes")
WATCHED_METRICS = ("best_unit_mcc", "all_units_mcc")  # Each is logged as CONCEPT/METRIC.

Values = dict[str, Any]  # settings by dotted key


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
    validation_rows: int | None = field(default=None, metadata={"ge": 1})
    optimizer: Literal["adam", "sgd", "muon"] = "adam"
    precision: Literal["auto", "float32", "int16", "bf16"] = "auto"
    local_steps: int | None = field(default=None, metadata={"ge": 1})  # between nodes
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
    loss: dict[str, float] = field(default_factory=dict)  # the weights of further terms, by name

    @classmethod
    def from_flat(cls, values: Values) -> "Settings":
        """For stored values, which were checked when they were written."""

        def section(name: str) -> Values:
            own = (key for key in values if key.startswith(f"{name}."))
            return {key.partition(".")[2]: values[key] for key in own}

        return cls(
            kind_named(values["model.kind"]).settings(**section("model")),
            TrainSettings(**section("train")),
            FeatureSettings(**section("features")) if "features.kind" in values else None,
            section("loss"),
        )

    @property
    def task(self) -> Task:
        return LABEL_SET if self.train.multi_label else self.kind.task

    @property
    def source_key(self) -> str | None:
        """The setting that names another model which this one reads through, if any does."""
        if self.kind.has_source or getattr(self.model, "source", None):
            return "model.source"
        return "features.encoder" if self.features and self.features.encoder else None

    def build(self, inputs: Any, classes: int) -> Network:
        network = build_model(self.model, inputs, classes, self.train.seed)
        if self.train.multi_label:
            cast(Classifier, network).use_label_sets(classes)
        if self.task.metrics and self.metric is MACRO_F1:
            cast(Classifier, network).aim_at_macro_f1(classes)
        return network

    def load(self, files: Mapping[str, bytes], inputs: Any, classes: int) -> Network:
        """The network whose `files()` these are."""
        if self.kind.from_files:
            return self.kind.from_files(files)
        network = self.build(inputs, classes)
        network.load_files(files)
        return network

    @property
    def kind(self) -> Kind:
        return kind_named(self.model.kind)

    @property
    def metric(self) -> Metric:
        """The one that chooses checkpoints, trials and champions."""
        wanted = self.train.metric
        if wanted is None:
            return next(iter(self.task.metrics))
        own = (metric for metric in self.task.metrics if metric.name in (wanted, f"val_{wanted}"))
        return next(own, Metric(wanted, higher_is_better=True))  # Any other is a watched MCC.

    @property
    def watched_concept(self) -> str | None:
        """The one that the metric is about, if any."""
        concept, _, name = self.metric.name.partition("/")
        return concept if name in WATCHED_METRICS else None

    def flat(self) -> Values:
        return {
            f"{section}.{key}": value
            for section, values in asdict(self).items()
            for key, value in (values or {}).items()
        }
