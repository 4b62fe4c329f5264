"""Setting a classifier up to learn: its solver, its learner, and cross-validation if it is due."""

import logging
from dataclasses import dataclass

from textnets.features.featurizer import Featurizer
from textnets.features.ragged import Columns, Shards
from textnets.models.classifier import Classifier
from textnets.models.settings import Settings
from textnets.training.cross_validation import Folds
from textnets.training.estimator_learner import EstimatorLearner
from textnets.training.learner import GradientLearner, Learner
from textnets.training.linear_solver import solve
from textnets.training.loop import FOLDS
from textnets.training.memory import building_model
from textnets.training.objectives import LabelObjective
from textnets.training.parent import Parent
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassifierLearners:
    settings: Settings
    labels: list[str]
    training_bytes: int
    group: WorkerGroup
    parent: Parent | None = None

    def objective(
        self, featurizer: Featurizer, rows: Shards[Columns], held_out: Columns | None, plan: Plan
    ) -> LabelObjective:
        classes = len(self.labels)
        with building_model(self.settings):
            model = self.settings.build(featurizer, classes).to(self.group.device)
        assert isinstance(model, Classifier)
        if self.parent:
            self.parent.start(model, self.labels)
        return LabelObjective(model, featurizer, classes, rows, held_out, plan, self.group)

    def learner(self, objective: LabelObjective, resuming: bool = False) -> Learner:
        if estimator := self.settings.kind.estimator:
            return EstimatorLearner(objective, estimator, self.settings.model)
        train, paths = self.settings.train, []
        # A solver starts from nothing, and would throw away what the parent's paths know.
        if not (self.parent and self.parent.has_head_for(self.labels)):
            paths = objective.model.hand_over_linear_paths(self.training_bytes)
        if self.group.rank == 0 and not resuming:  # DDP copies the first worker's weights
            solve(paths, objective.shards, self.training_bytes, train.multi_label, train.seed)
        return GradientLearner(objective, objective.plan, self.group)

    def _trained(
        self, featurizer: Featurizer, rows: Shards[Columns], held_out: Columns
    ) -> LabelObjective:
        plan = Plan.of(self.settings, sum(rows.sizes), self.training_bytes)
        learner = self.learner(objective := self.objective(featurizer, rows, held_out, plan))
        for number in range(plan.steps):
            learner.step(number)
        return objective

    def cross_validate(self, objective: LabelObjective, folds: Folds) -> None:
        """Calibrates the model, and gives every validation of the run these figures."""
        logger.info("Labels are few, so %d folds stand in for the validation split.", folds.count)
        scored = folds.held_out_scores(self._trained)
        figures = objective.calibrated_figures(*scored) | {FOLDS: folds.count}
        objective.validators = [lambda _model: figures]
