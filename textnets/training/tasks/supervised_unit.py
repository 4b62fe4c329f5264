"""Training a language model while one of its units learns a concept from a teacher."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import nn

from textnets.bundle import Model
from textnets.corpus.framing import frame
from textnets.corpus.polarity import NEITHER
from textnets.errors import UserError
from textnets.features.fitting.shards import Mapper
from textnets.features.ragged import Ragged, Shards, byte_rows
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.models.lstm.network import CharLM, CharLMSettings
from textnets.models.lstm.units import supervised_units
from textnets.models.provenance import Supervision
from textnets.models.settings import Settings
from textnets.training.objectives import Forward
from textnets.training.plan import Plan
from textnets.training.tasks.next_byte import (
    VALIDATION_BYTES,
    NextByte,
    NextByteObjective,
    training_bytes,
    validation_bytes,
)
from textnets.training.tasks.task import RunInputs
from textnets.training.tasks.word_teacher import (
    NO_WORD,
    Words,
    WordTeacher,
    classes_of,
    decide,
    ensure_teacher,
)
from textnets.training.worker_group import WorkerGroup

# A batch is one array, so each byte shares its integer with the terms of the word that it ends.
WORD_SHIFT, PAIR_SHIFT, TERM_MASK = 8, 30, 2**22 - 1


def annotated(documents: Ragged, teacher: WordTeacher) -> Ragged:
    words, values = Words.of(documents), documents.values.astype(np.int64)
    word, pair = teacher.term_numbers(words)
    values[words.after] |= word << WORD_SHIFT | pair << PAIR_SHIFT
    return Ragged(values, documents.offsets)


def _scores(name: str, truth: np.ndarray, said: np.ndarray) -> dict[str, float]:
    from sklearn.metrics import matthews_corrcoef

    return {
        f"val_{name}_accuracy": float((truth == said).mean()),
        f"val_{name}_mcc": float(matthews_corrcoef(truth, said)) if np.ptp(truth) else 0.0,
    }


class SupervisedObjective(NextByteObjective):
    model: CharLM

    def __init__(
        self,
        model: CharLM,
        shards: Shards[Ragged],
        validation: Ragged,
        plan: Plan,
        group: WorkerGroup,
        teacher: WordTeacher,
        labelled: tuple[Sequence[str], np.ndarray],
    ) -> None:
        """`labelled` are validation texts and their classes."""
        marked = Shards(shards.sizes, lambda number: annotated(shards.load(number), teacher))
        super().__init__(model, marked, validation, plan, group)
        assert model.supervised
        model.supervised.bias.copy_(torch.from_numpy(teacher.bias))
        self.teacher, self.term_scores = teacher, torch.from_numpy(teacher.weights).to(group.device)
        self.guessing_loss *= 1 + sum(plan.loss_weights.values())
        self.labelled, self.truth = byte_rows(map(frame, labelled[0])), labelled[1]
        if len(self.truth):
            self.teachers_scores = _scores("teacher", self.truth, teacher.predict(self.labelled))
            self.validators.append(self._unit_metrics)

    def forward(self, network: nn.Module, number: int, rows: slice) -> Forward:
        window = self.group.send(*self.batch(number, rows))
        (tokens,), targets, logits = self.read(network, window & 255, rows)
        word, pair = window[:-1] >> WORD_SHIFT & TERM_MASK, window[:-1] >> PAIR_SHIFT
        scores = self.term_scores[word] + self.term_scores[pair]
        weights = (word != NO_WORD) / self.teacher.mean_square
        return [tokens, scores, weights], targets, logits

    def _unit_metrics(self, model: CharLM) -> dict[str, float]:
        count = len(self.labelled)
        mine, said = self.group.share(count), torch.zeros(count)
        if units := supervised_units(model, self.labelled.take(range(count)[mine])):
            said[mine] = torch.from_numpy(decide(np.stack([own[-1] for own in units]))).float()
        answers = self.group.sum(said).cpu().numpy().astype(int)
        return _scores("unit", self.truth, answers) | self.teachers_scores


def _concept(settings: Settings) -> str:
    return str(cast(CharLMSettings, settings.model).supervise)


def _teacher(cache: Location | None) -> WordTeacher:
    assert cache
    return WordTeacher.read(cache)


def _validation_rows(inputs: RunInputs, known: Sequence[str]) -> tuple[list[str], np.ndarray]:
    rows: list[Row] = [
        x for x in inputs.corpus.records("validation") if inputs.held_out.may_score(x.text)
    ]
    try:
        names, numbers = classes_of(_concept(inputs.settings), rows)
    except UserError:  # The few rows have only one class, so there is nothing to score.
        return [], np.zeros(0, int)
    size, texts, classes = 0, [], []
    for row, number in zip(rows, numbers, strict=True):
        if number != NEITHER and size < VALIDATION_BYTES:
            texts.append(row.text[: VALIDATION_BYTES // 32])
            classes.append(known.index(names[number]) if names[number] in known else NEITHER)
            size += len(texts[-1])
    return texts, np.array(classes, int)


class SupervisedUnit(NextByte):
    def compute_cache(
        self, inputs: RunInputs, source: Model | None, storage: Location, mapper: Mapper
    ) -> Location:
        fraction = inputs.settings.train.data_fraction
        return ensure_teacher(storage, inputs.corpus, fraction, _concept(inputs.settings))

    def settled(self, inputs: RunInputs, source: Model | None) -> Settings:
        settings, count = super().settled(inputs, source), len(_teacher(inputs.cache).classes)
        return replace(
            settings, model=replace(cast(CharLMSettings, settings.model), num_classes=count)
        )

    def objective(self, inputs: RunInputs, plan: Plan, group: WorkerGroup) -> SupervisedObjective:
        teacher, model = _teacher(inputs.cache), cast(CharLM, self.network(inputs, group))
        text = training_bytes(inputs.corpus, plan.settings.data_fraction)
        validation = validation_bytes(inputs.held_out.validation_texts(inputs.corpus))
        labelled = _validation_rows(inputs, teacher.classes)
        return SupervisedObjective(model, text, validation, plan, group, teacher, labelled)

    def reopen(self, settings: Settings, cache: Location | None, device: str = "cpu") -> Model:
        model, taught = (
            super().reopen(settings, cache),
            Supervision(_concept(settings), _teacher(cache).classes),
        )
        return replace(model, provenance=replace(model.provenance, supervised=taught))
