"""Training a language model to predict the next byte."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from textnets.bundle import Model
from textnets.corpus.framing import frame
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.ragged import Ragged, Shards, byte_rows
from textnets.io.rows import Row
from textnets.models.language_model import LanguageModel
from textnets.models.provenance import SUPERVISE
from textnets.models.settings import Settings
from textnets.models.tasks import NEXT_BYTE
from textnets.training.batches import ByteBatches
from textnets.training.loss_terms.supervision import SUPERVISION
from textnets.training.memory import building_model
from textnets.training.objectives import Forward, Objective, Validator, ahead_of_gpu
from textnets.training.plan import Plan
from textnets.training.tasks.task import RunInputs, TrainingSize, TrainingTask
from textnets.training.worker_group import WorkerGroup

VALIDATION_BYTES = 2**18  # the same for every language model, so that their scores compare


def training_bytes(corpus: Corpus, fraction: float) -> Shards[Ragged]:
    chosen = corpus.training_shards(fraction)

    def load(number: int) -> Ragged:
        shard, rows = chosen[number]
        return byte_rows(map(frame, corpus.read(shard)["text"][:rows].to_pylist()))

    sizes = [
        shard.bytes if rows == shard.rows else len(load(number).values)
        for number, (shard, rows) in enumerate(chosen)
    ]
    return Shards(sizes, load)


def validation_bytes(texts: Iterable[str]) -> Ragged:
    documents, left = [], VALIDATION_BYTES
    for text in texts:
        # Each is cut, so that one huge text cannot be all of validation.
        documents.append(frame(text)[: VALIDATION_BYTES // 32])
        if (left := left - len(documents[-1])) <= 0:
            break
    return byte_rows(documents)


def _metrics(bits: float, documents: Ragged) -> dict[str, float]:
    return NEXT_BYTE.metrics_of(bits, int((documents.lengths - 1).sum()))


class NextByteObjective(Objective):
    guessing_loss = math.log(256)
    model: LanguageModel

    def __init__(
        self,
        model: LanguageModel,
        shards: Shards[Ragged],
        validation: Ragged,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.validation, self.plan, self.group = model, validation, plan, group
        train = plan.settings
        self.batches = ByteBatches(shards, plan.batch_size, train.seq_length, train.seed)
        initial = model.initial_state(plan.batch_size)
        self.carried = dict(zip(model.state_names, initial, strict=True))
        self.batch = ahead_of_gpu(self._window, group.device)
        self.validators: list[Validator] = [self._task_metrics]

    def _window(self, number: int, rows: slice) -> list[Tensor]:
        return [torch.from_numpy(np.ascontiguousarray(self.batches.batch(number)[rows].T))]

    def forward(self, network: nn.Module, number: int, rows: slice) -> Forward:
        return self.read(network, self.group.send(*self.batch(number, rows)).long(), rows)

    def read(self, network: nn.Module, window: Tensor, rows: slice) -> Forward:
        # These are copies, because the backward pass needs the state that is overwritten below.
        state = tuple(part[rows].clone() for part in self.carried.values())
        logits, state = network(window[:-1], state)
        for carried, part in zip(self.carried.values(), state, strict=True):
            carried[rows] = part.detach()
        return [window[:-1]], window[1:], logits

    def _task_metrics(self, model: LanguageModel) -> dict[str, float]:
        count = len(self.validation)
        mine = self.validation.take(range(count)[self.group.share(count)])
        model.eval()
        with self.group.autocast():
            bits = self.group.sum(torch.tensor(model.document_bits(mine).sum()))
        model.train()
        return _metrics(float(bits), self.validation)

    def state(self) -> dict[str, Tensor]:
        rows = self.plan.batch_size
        mine = self.group.share(rows)
        return {name: self.group.join(part[mine], rows) for name, part in self.carried.items()}

    def snapshot(self) -> dict[str, Tensor]:
        return {name: part.clone() for name, part in self.carried.items()}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for name, part in self.carried.items():
            part.copy_(state[name])


class NextByte(TrainingTask):
    def check(self, settings: Settings, corpus: Corpus, source: Model | None) -> Settings:
        if SUPERVISION in settings.loss and not settings.flat().get(SUPERVISE):
            raise UserError(
                f"loss.{SUPERVISION} is for a supervised unit. Add --supervise CONCEPT."
            )
        return super().check(settings, corpus, source)

    def settled(self, inputs: RunInputs, source: Model | None) -> Settings:
        """The batch follows the budget, and a resumed run may be given a larger one."""
        settings = inputs.settings
        batch_size = Plan.of(settings, *self.size(inputs)).batch_size
        return replace(settings, train=replace(settings.train, batch_size=batch_size))

    def size(self, inputs: RunInputs) -> TrainingSize:
        corpus, fraction = inputs.corpus, inputs.settings.train.data_fraction
        rows = sum(rows for _, rows in corpus.training_shards(fraction))
        return TrainingSize(rows, sum(training_bytes(corpus, fraction).sizes))

    def network(self, inputs: RunInputs, group: WorkerGroup) -> LanguageModel:
        with building_model(inputs.settings):
            model = cast(LanguageModel, inputs.settings.build(None, 0).to(group.device))
        if inputs.parent:
            inputs.parent.start(model)
        return model

    def objective(self, inputs: RunInputs, plan: Plan, group: WorkerGroup) -> NextByteObjective:
        text = training_bytes(inputs.corpus, plan.settings.data_fraction)
        validation = validation_bytes(inputs.held_out.validation_texts(inputs.corpus))
        return NextByteObjective(self.network(inputs, group), text, validation, plan, group)

    def score(self, model: Model, rows: Sequence[Row], learned: LearnedTexts) -> dict[str, float]:
        documents = validation_bytes(row.text for row in rows)
        bits = cast(LanguageModel, model.network).document_bits(documents).sum()
        return _metrics(float(bits), documents)
