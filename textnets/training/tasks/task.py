"""Everything in which the training of one task differs from that of another."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch import Tensor

from textnets.bundle import (
    Model,
    untrained_model,
)
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.features.fitting.shards import Mapper
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.models.settings import Settings
from textnets.training.held_out import HeldOut
from textnets.training.learner import GradientLearner, Learner
from textnets.training.objectives import Objective
from textnets.training.parent import Parent
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup


@dataclass(frozen=True)
class RunInputs:
    """What a run learns from. It is sent to every worker, and so holds only addresses."""

    settings: Settings
    corpus: Corpus
    held_out: HeldOut
    parent: Parent | None = None
    cache: Location | None = None  # the folder of its features or activations


class TrainingSize(NamedTuple):
    rows: int
    bytes: int


class TrainingTask(ABC):
    needs_labels = False  # and so passes over the rows that have none

    def check(self, settings: Settings, corpus: Corpus, source: Model | None) -> Settings:
        """Refuses what cannot be trained, and fills in the settings that follow from the source."""
        corpus.require("train")
        corpus.require("validation")
        return settings

    def training_corpus(self, settings: Settings, corpus: Corpus) -> Corpus:
        """The corpus with every row that the model will learn from in its training split."""
        return corpus

    def scored_rows(self, settings: Settings, corpus: Corpus) -> list[Row]:
        return list(corpus.records("validation"))

    def held_out(
        self,
        settings: Settings,
        corpus: Corpus,
        learned: LearnedTexts,
        ancestors: Sequence[Model],
    ) -> HeldOut:
        held_out = HeldOut.of(corpus, self.scored_rows(settings, corpus), learned, folds=0)
        return replace(held_out, facts=replace(held_out.facts, majority_accuracy=None))

    def compute_cache(
        self, inputs: RunInputs, source: Model | None, storage: Location, mapper: Mapper
    ) -> Location | None:
        """Computes what the network reads, unless `storage` has it."""
        return None

    def settled(self, inputs: RunInputs, source: Model | None) -> Settings:
        """With the settings filled in that follow from the data, and must then never change."""
        return inputs.settings

    @abstractmethod
    def size(self, inputs: RunInputs) -> TrainingSize: ...

    @abstractmethod
    def objective(self, inputs: RunInputs, plan: Plan, group: WorkerGroup) -> Objective: ...

    def learner(self, inputs: RunInputs, plan: Plan, group: WorkerGroup, resuming: bool) -> Learner:
        return GradientLearner(self.objective(inputs, plan, group), plan, group)

    def reopen(self, settings: Settings, cache: Location | None, device: str = "cpu") -> Model:
        """Returns the run's model with all that it reads through, and with untrained weights."""
        return untrained_model(settings)

    def with_fold_answers(self, learned: LearnedTexts, state: Mapping[str, Tensor]) -> LearnedTexts:
        """`state` is the objective's, from the checkpoint that is registered."""
        return learned

    @abstractmethod
    def score(self, model: Model, rows: Sequence[Row], learned: LearnedTexts) -> dict[str, float]:
        """A finished model's validation metrics on other rows."""
