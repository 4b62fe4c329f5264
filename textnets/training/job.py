"""What each worker of a run does, with or without Ray."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import torch

from textnets import __version__
from textnets.bundle import Model, document_site, inputs_of, probeable_of
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.byte_text import training_bytes, validation_bytes
from textnets.features.cache import FeatureSet
from textnets.features.fitting.shards import Mapper, ensure_features, map_here
from textnets.io.storage import Location
from textnets.kernels.allocator import keeping_freed_memory
from textnets.models.dictionary import Dictionary
from textnets.models.lm_network import CharLM
from textnets.models.network import Network
from textnets.models.probeable import Probeable
from textnets.models.settings import WATCHED_FIGURES, Settings
from textnets.training.activations import ActivationSet, ensure_activations
from textnets.training.classifier_learners import ClassifierLearners
from textnets.training.cross_validation import Folds
from textnets.training.hardware import describe_hardware
from textnets.training.learner import GradientLearner, Learner, section
from textnets.training.loop import Report, fit
from textnets.training.memory import building_model, using_batches
from textnets.training.objectives import LabelObjective, NextByteObjective, Objective, Validator
from textnets.training.parent import Parent
from textnets.training.plan import Plan
from textnets.training.reconstruction import ReconstructionObjective
from textnets.training.run_folder import RunFolder, storable
from textnets.training.source import Source
from textnets.training.worker_group import WorkerGroup


class Watcher(Protocol):
    def check(self, model: Probeable) -> None:
        """Refuses a model or a sample that cannot be watched."""

    def figures(self, model: Probeable) -> dict[str, float]: ...


@dataclass(frozen=True)
class Job:
    settings: Settings
    corpus: Corpus
    features: FeatureSet | None  # None for a language model
    rung_shares: tuple[float, ...] = ()
    parent: Parent | None = None
    watcher: Watcher | None = None

    @classmethod
    def of(
        cls,
        settings: Settings,
        corpus: Corpus,
        storage: Location,
        mapper: Mapper = map_here,
        rung_shares: tuple[float, ...] = (),
        source: Source | None = None,
        parent: Parent | None = None,
    ) -> "Job":
        """Computes the features, or the source's units, unless `storage` has them."""
        fraction = settings.train.data_fraction
        settings = at_source(settings, source) if source else settings
        if settings.features:
            rows_of = corpus_to_learn(settings, corpus)
            features = ensure_features(
                storage,
                rows_of,
                settings.features,
                fraction,
                mapper,
                source,
                parent.features() if parent else None,
            )
            return cls(settings, corpus, features, rung_shares, parent)
        if not source:
            job = cls(settings, corpus, None, rung_shares, parent)
            # Written down, since it follows the budget, and a resumed run may get a larger one.
            train = replace(settings.train, batch_size=job.plan.batch_size)
            return replace(job, settings=replace(settings, train=train))
        model: Any = settings.model
        units = ensure_activations(
            storage, corpus, source, model.site, model.max_rows, fraction, mapper
        )
        rows = sum(shard.rows for shard in units.shards("train"))
        sized = model.sized(source.units.sites[model.site].width, rows)
        return cls(replace(settings, model=sized), corpus, units, rung_shares, parent)

    @cached_property
    def _training_size(self) -> tuple[int, int]:
        """In rows and in bytes."""
        if self.features:
            shards = self.features.shards("train")
            return sum(s.rows for s in shards), sum(s.bytes for s in shards)
        fraction = self.settings.train.data_fraction
        rows = sum(rows for _, rows in self.corpus.training_shards(fraction))
        return rows, sum(training_bytes(self.corpus, fraction).sizes)

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.settings, *self._training_size, self.rung_shares)

    def record(self, storage: Location) -> dict[str, Any]:
        """Enough to register the run's best checkpoint later, without the corpus."""
        return {
            "values": storable(self.settings.flat()),
            "settings": storable(self.settings.to_dict()),
            "metric": self.settings.metric,
            "steps": self.plan.steps,
            "corpus": describe_corpus(self.corpus),
            "features": self.features and self.features.folder.relative_to(storage),
            "parent": self.parent and self.parent.folder.relative_to(storage),
        }

    def _unlabelled_network(self, source: Probeable | None, group: WorkerGroup) -> Network:
        with building_model(self.settings):
            network = self.settings.build(source, 0).to(group.device)
        if self.parent:
            self.parent.start(network)
        return network

    def objective(self, group: WorkerGroup) -> Objective:
        settings, plan = self.settings, self.plan
        if self.features is None:
            model = self._unlabelled_network(None, group)
            assert isinstance(model, CharLM)
            text = training_bytes(self.corpus, settings.train.data_fraction)
            return NextByteObjective(model, text, validation_bytes(self.corpus), plan, group)
        if isinstance(self.features, ActivationSet):
            source = probeable_of(self.features.source(str(group.device)))
            model = self._unlabelled_network(source, group)
            assert isinstance(model, Dictionary)
            return ReconstructionObjective(model, source, self.features, self.corpus, plan, group)
        features, learners = self.features, self._classifier_learners(group)
        held_out = features.validation_rows() if features.shards("validation") else None
        return learners.objective(features.featurizer(), features.training_rows(), held_out, plan)

    def _classifier_learners(self, group: WorkerGroup) -> ClassifierLearners:
        assert self.features
        labels, size = self.features.index["labels"], self._training_size[1]
        return ClassifierLearners(self.settings, labels, size, group, self.parent)

    def _watching(self, objective: Objective, group: WorkerGroup) -> Validator:
        watcher, probeable = self.watcher, self.settings.kind.probeable
        assert watcher and probeable
        inputs: Any = None
        if isinstance(objective, ReconstructionObjective):
            inputs = objective.source
        elif isinstance(objective, LabelObjective):
            inputs = objective.featurizer
            if self.features and self.settings.source_key:
                inputs.embed = Source.reopen(self.features.folder, str(group.device)).embed
        units = probeable(objective.model, inputs, lambda: objective.model)
        watcher.check(units)

        def figures(network: Network) -> dict[str, float]:
            network.eval()
            found = watcher.figures(units) if group.rank == 0 else None
            network.train()
            return group.from_first(found)

        return figures

    def _learner(self, group: WorkerGroup, resuming: bool = False) -> Learner:
        objective = self.objective(group)
        if not isinstance(objective, LabelObjective):
            return GradientLearner(objective, self.plan, group)
        settings, learners = self.settings, self._classifier_learners(group)
        assert self.features and settings.features
        if (corpus := corpus_to_learn(settings, self.corpus)).is_pooled:
            count = settings.train.folds
            inherited = self.parent.features() if self.parent else None
            folds = Folds(corpus, self.features, settings.features, count, inherited)
            learners.cross_validate(objective, folds)
        return learners.learner(objective, resuming)

    def check_workers(self, workers: int) -> None:
        if workers > self.plan.batch_size:
            raise UserError(
                f"A batch of {self.plan.batch_size} cannot be shared among {workers} workers. "
                "Lower --workers, or raise train.batch_size."
            )

    def run(self, folder: RunFolder, group: WorkerGroup) -> Generator[Report, None, None]:
        """The hardware, the reports that the latest checkpoint holds, and then new ones."""
        batch_size = self.plan.batch_size
        rows = min(self.settings.train.micro_batch_size or batch_size, -(-batch_size // group.size))
        with using_batches(self.settings, batch_size, rows):
            history, tensors = folder.checkpoints.latest()
            learner = self._learner(group, resuming=tensors is not None)
            if self.watcher:
                learner.objective.validators.append(self._watching(learner.objective, group))
            if tensors:
                learner.restore(tensors)
            del tensors
            with keeping_freed_memory():
                yield Report(0, hardware=describe_hardware(group, learner.path))
                yield from self._train(learner, folder, group, history)

    def _train(
        self, learner: Learner, folder: RunFolder, group: WorkerGroup, history: list[Report]
    ) -> Iterator[Report]:
        yield from history
        for report in fit(learner, self.plan, group, history):
            if report.metrics:
                history.append(report)
            if report.validated:
                state = learner.state()  # every worker contributes its lanes
                if group.rank == 0:
                    folder.checkpoints.save(state, history, self.plan.metric)
            yield report


def corpus_to_learn(settings: Settings, corpus: Corpus) -> Corpus:
    """With few labels, the validation rows are trained on too, and folds stand in for them."""
    may_pool = settings.train.folds and settings.train.data_fraction == 1
    return corpus.pooled() if may_pool and corpus.has_few_labels else corpus


def at_source(settings: Settings, source: Source) -> Settings:
    """With the source's version and site filled in. Refuses what that source cannot give."""
    if settings.features:
        document_site(source.units, "mean_hidden", None)
        return replace(settings, features=replace(settings.features, encoder=source.name))
    model: Any = settings.model
    model = replace(model.at_site(source.units), source=source.name)
    if settings.metric == "val_bits_lost" and not (source.units.writer and model.per == "position"):
        raise UserError(
            "train.metric=bits_lost needs a language model's units for each position. "
            "Choose another, such as bits_saved."
        )
    return replace(settings, model=model)


def describe_corpus(corpus: Corpus) -> dict[str, Any]:
    return {
        "location": str(corpus.location),
        "fingerprint": corpus.fingerprint,
        "training_rows": corpus.rows("train"),
        "test_rows": corpus.rows("test"),
    }


def best_model(folder: RunFolder) -> Model:
    record = folder.record()
    settings, featurizer, labels = Settings.from_dict(record["settings"]), None, []
    report, tensors = folder.checkpoints.best(settings.metric)
    source, origin = None, {}
    if settings.kind.has_source:
        activations = ActivationSet(folder.storage / record["features"])
        source, origin = activations.source(), {"source": activations.index["source"]}
    elif record["features"]:
        features = FeatureSet(folder.storage / record["features"])
        featurizer, labels = features.featurizer(), features.index["labels"]
        source = Source.reopen(features.folder) if settings.source_key else None
    network = settings.build(inputs_of(featurizer, source), len(labels))
    network.load_state_dict(section("model", tensors))
    scores = {settings.metric: report.metrics[settings.metric]}  # first, so that it is shown first
    scores |= {
        key: value
        for key, value in report.metrics.items()
        if key.startswith("val_") or key.endswith(WATCHED_FIGURES)
    }
    if featurizer and featurizer.coverage is not None:
        scores["vector_coverage"] = featurizer.coverage
    info = {
        "corpus": record["corpus"],
        "metric": settings.metric,
        "metrics": scores,
        "step": report.step,
        "bytes_seen": round(report.metrics["bytes_seen"]),
        "made_with": {"textnets": __version__, "torch": str(torch.__version__)},
    }
    origin |= {"parent": settings.train.parent} if settings.train.parent else {}
    return Model(settings, network, featurizer, labels, info | origin, source)
