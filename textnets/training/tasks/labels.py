"""Training a classifier: its features, its solver, and cross-validation where labels are few."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from textnets.bundle import (
    Model,
    classifier_of,
    learned_texts,
    probeable_of,
    reopen_source,
    save_source,
    untrained_model,
)
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.corpus.text_keys import text_keys
from textnets.features.cache import (
    FeatureSet,
    class_labels,
    label_column,
    rows_in_feature_order,
    vectors_file,
)
from textnets.features.featurizer import Featurizer
from textnets.features.fitting.shards import Encoder, Mapper, ensure_features
from textnets.features.ragged import FeatureColumns, Shards, take_rows
from textnets.io.labels import known_spellings
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.models.classifier import Classifier
from textnets.models.probeable import choose_site
from textnets.models.settings import Settings
from textnets.training.held_out import HeldOut
from textnets.training.learner import GradientLearner, Learner
from textnets.training.loop import FOLDS
from textnets.training.memory import building_model
from textnets.training.plan import Plan
from textnets.training.tasks.cross_validation import Folds
from textnets.training.tasks.label_objective import LabelObjective, label_targets
from textnets.training.tasks.linear_solver import EstimatorLearner, solve
from textnets.training.tasks.static_vectors import ensure_static_vectors
from textnets.training.tasks.task import RunInputs, TrainingSize, TrainingTask
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

LEAST_PROBABILITY = 1e-6  # of a label that a model does not know, so that its loss is finite


def _knows_labels(model: Model | None) -> bool:
    """Returns whether the model, or one that it reads through, has learned from labels."""
    if model is None:
        return False
    return bool(model.labels or model.provenance.supervised) or _knows_labels(model.source)


def _features(cache: Location | None) -> FeatureSet:
    assert cache
    return FeatureSet(cache)


@dataclass(frozen=True)
class _Trainer:
    """Sets up the run's own model, and each fold's in the same way."""

    inputs: RunInputs
    labels: list[str]
    training_bytes: int
    group: WorkerGroup

    def objective(
        self,
        featurizer: Featurizer,
        rows: Shards[FeatureColumns],
        held_out: FeatureColumns | None,
        plan: Plan,
    ) -> LabelObjective:
        settings, classes = self.inputs.settings, len(self.labels)
        with building_model(settings):
            model = cast(Classifier, settings.build(featurizer, classes).to(self.group.device))
        if self.inputs.parent:
            self.inputs.parent.start(model, self.labels)
        return LabelObjective(model, featurizer, classes, rows, held_out, plan, self.group)

    def learner(self, objective: LabelObjective, resuming: bool = False) -> Learner:
        settings, parent, components = self.inputs.settings, self.inputs.parent, []
        if estimator := settings.kind.estimator:
            return EstimatorLearner(objective, estimator, settings.model)
        # A solver starts from nothing, and would throw away what the parent's components know.
        if not (parent and parent.has_head_for(self.labels)):
            components = objective.model.hand_over_linear_components(self.training_bytes)
        if self.group.rank == 0 and not resuming:  # The others copy the first worker's weights.
            train = settings.train
            solve(components, objective.shards, self.training_bytes, train.multi_label, train.seed)
        return GradientLearner(objective, objective.plan, self.group)

    def trained(
        self, featurizer: Featurizer, rows: Shards[FeatureColumns], held_out: FeatureColumns
    ) -> LabelObjective:
        plan = Plan.of(self.inputs.settings, sum(rows.sizes), self.training_bytes)
        learner = self.learner(objective := self.objective(featurizer, rows, held_out, plan))
        for number in range(plan.steps):
            learner.step(number, plan.rate_factor(number))
        learner.synchronise()
        return objective

    def cross_validate(self, objective: LabelObjective, folds: Folds) -> None:
        """Calibrates the model, and gives every validation of the run the folds' metrics."""
        logger.info("Labels are few, so %d folds stand in for the validation split.", folds.count)
        texts, scores, targets = folds.held_out_scores(self.trained)
        held_out = self.inputs.held_out
        unseen = torch.tensor(list(map(held_out.may_score, texts)))
        # A language model that has read a text still knows nothing of its label.
        usable = unseen if held_out.labels_were_seen else slice(None)
        objective.calibrate(scores[usable], targets[usable])
        metrics = objective.metrics(scores[unseen], targets[unseen]) | {FOLDS: folds.count}
        objective.validators = [lambda _model: metrics]
        objective.fold_answers = {
            "keys": torch.from_numpy(text_keys(texts))[unseen],
            "probabilities": objective.model.probabilities(scores[unseen]).float(),
        }


class Labels(TrainingTask):
    needs_labels = True

    def check(self, settings: Settings, corpus: Corpus, source: Model | None) -> Settings:
        learned, features = self.training_corpus(settings, corpus), settings.features
        assert features
        learned.require("train")
        # A corpus that still awaits its teacher's labels is checked again once it has them.
        if not (features.teacher and corpus.labelled_rows("train") < corpus.rows("train")):
            if not learned.is_pooled:
                learned.require("validation")
            class_labels(learned)
        if features.vectors and not (features.has_static_vectors or settings.train.parent):
            vectors_file(features.vectors)
        if source is None:
            return settings
        choose_site(probeable_of(source), None, per_position=False)
        return replace(settings, features=replace(features, encoder=source.name))

    def training_corpus(self, settings: Settings, corpus: Corpus) -> Corpus:
        """With few labels, the validation rows are trained on too, and folds stand in for them."""
        if settings.features and settings.features.teacher:  # Its answers would reach every fold.
            return corpus
        may_pool = settings.train.folds and settings.train.data_fraction == 1
        return corpus.pooled() if may_pool and corpus.has_few_labels else corpus

    def scored_rows(self, settings: Settings, corpus: Corpus) -> list[Row]:
        learned = self.training_corpus(settings, corpus)
        rows = learned.records("train" if learned.is_pooled else "validation")
        return [row for row in rows if row.labels is not None]

    def held_out(
        self,
        settings: Settings,
        corpus: Corpus,
        learned: LearnedTexts,
        ancestors: Sequence[Model],
    ) -> HeldOut:
        rows = self.scored_rows(settings, corpus)
        if not self.training_corpus(settings, corpus).is_pooled:
            return HeldOut.of(corpus, rows, learned, folds=0)
        inherited = LearnedTexts.union(map(learned_texts, ancestors))
        held_out = HeldOut.of(corpus, rows, inherited, settings.train.folds)
        return replace(held_out, labels_were_seen=any(map(_knows_labels, ancestors)))

    def compute_cache(
        self, inputs: RunInputs, source: Model | None, storage: Location, mapper: Mapper
    ) -> Location:
        settings = inputs.settings
        assert settings.features
        static = None
        if settings.features.has_static_vectors and not inputs.parent:  # A parent holds its own.
            static = ensure_static_vectors(storage, str(settings.features.vectors))
        return ensure_features(
            storage,
            self.training_corpus(settings, inputs.corpus),
            settings.features,
            settings.train.data_fraction,
            mapper,
            Encoder(source, partial(save_source, source), reopen_source) if source else None,
            inputs.parent.features() if inputs.parent else None,
            static,
        ).folder

    def size(self, inputs: RunInputs) -> TrainingSize:
        shards = _features(inputs.cache).shards("train")
        return TrainingSize(sum(s.rows for s in shards), sum(s.bytes for s in shards))

    def _trainer(self, inputs: RunInputs, group: WorkerGroup) -> _Trainer:
        return _Trainer(inputs, _features(inputs.cache).labels, self.size(inputs).bytes, group)

    def objective(self, inputs: RunInputs, plan: Plan, group: WorkerGroup) -> LabelObjective:
        features, validation = _features(inputs.cache), None
        if features.shards("validation"):
            validation = features.validation_rows()
        if validation and inputs.held_out.left_out:
            rows = rows_in_feature_order(inputs.corpus, "validation")
            unseen = np.flatnonzero([inputs.held_out.may_score(row.text) for row in rows])
            validation = take_rows([(validation, unseen)])
        trainer = self._trainer(inputs, group)
        return trainer.objective(features.featurizer(), features.training_rows(), validation, plan)

    def learner(self, inputs: RunInputs, plan: Plan, group: WorkerGroup, resuming: bool) -> Learner:
        objective, trainer = self.objective(inputs, plan, group), self._trainer(inputs, group)
        settings = inputs.settings
        assert settings.features
        if (corpus := self.training_corpus(settings, inputs.corpus)).is_pooled:
            inherited = inputs.parent.features() if inputs.parent else None
            features = _features(inputs.cache)
            folds = Folds(corpus, features, settings.features, settings.train.folds, inherited)
            trainer.cross_validate(objective, folds)
        return trainer.learner(objective, resuming)

    def reopen(self, settings: Settings, cache: Location | None, device: str = "cpu") -> Model:
        features = _features(cache)
        featurizer = features.featurizer()
        encoder = reopen_source(features.folder, device) if settings.source_key else None
        model = untrained_model(settings, featurizer, features.labels, encoder)
        if featurizer.coverage is not None:
            model.provenance.metrics["vector_coverage"] = featurizer.coverage
        return model

    def with_fold_answers(self, learned: LearnedTexts, state: Mapping[str, Tensor]) -> LearnedTexts:
        if not state:
            return learned
        keys, probabilities = state["keys"].numpy(), state["probabilities"].numpy()
        return replace(learned, fold_keys=keys, fold_probabilities=probabilities)

    def score(self, model: Model, rows: Sequence[Row], learned: LearnedTexts) -> dict[str, float]:
        """A row that the model has learned is scored by the fold that held it out."""
        spellings = known_spellings({x for row in rows for x in row.labels or ()}, model.labels)
        texts, label_sets = (
            [x.text for x in rows],
            [x.respelled(spellings).labels or [] for x in rows],
        )
        shares = model.probabilities(texts)
        by_key = dict(zip(learned.fold_keys.tolist(), learned.fold_probabilities, strict=True))
        for at, key in enumerate(text_keys(texts).tolist()):
            shares[at] = by_key.get(key, shares[at])
        unknown = sorted({label for own in label_sets for label in own} - set(model.labels))
        classes, padding = [*model.labels, *unknown], (0, len(unknown))
        targets = label_targets(label_column(label_sets, classes), len(classes), model.multi_label)
        probabilities = torch.from_numpy(shares)
        padded = F.pad(probabilities, padding).clamp(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        task = model.settings.task
        if not model.multi_label:
            return task.metrics_of(padded.log(), targets)
        chosen = F.pad(classifier_of(model).chosen(probabilities), padding)
        return task.metrics_of(padded.logit(), targets, chosen)
