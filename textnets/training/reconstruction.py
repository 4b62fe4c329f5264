"""A dictionary's objective: to rebuild its source's units, and what validation makes of that."""

import itertools
from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor, nn

from textnets.corpus.framing import clean
from textnets.corpus.manifest import Corpus
from textnets.features.ragged import Columns
from textnets.models.dictionary import Dictionary, Quality
from textnets.models.probeable import Edit, Probeable
from textnets.models.sparse_coder import ROWS_AT_ONCE
from textnets.training.activations import ActivationSet
from textnets.training.batches import RowBatches
from textnets.training.objectives import Validator, ahead_of_gpu
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

SAMPLE_ROWS = 16_384  # of training, for the scale, the threshold and the count of dead units
SCORED_TEXTS, SCORED_CHARS = 16, 256  # for the bits lost


def _dense(columns: Columns) -> Tensor:
    rows = columns["units"]
    return torch.from_numpy(rows.values).view(len(rows), 2, -1)


class ReconstructionObjective:
    guessing_loss = 1.0  # the error is a share of the variance

    def __init__(
        self,
        model: Dictionary,
        source: Probeable,
        activations: ActivationSet,
        corpus: Corpus,
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.source, self.plan, self.group = model, source, plan, group
        self.writer = source.writer if source.sites[model.site].per_position else None
        records = itertools.islice(corpus.records("validation"), SCORED_TEXTS)
        self.texts = [clean(record["text"])[:SCORED_CHARS] for record in records]
        shards = activations.training_rows()
        self.batches = RowBatches(shards, plan.batch_size, plan.settings.seed)
        self.batch = ahead_of_gpu(lambda *which: [_dense(self.batches.batch(*which))], group.device)
        first_rows = slice(0, min(SAMPLE_ROWS, self.batches.rows))
        self.sample = group.send(_dense(self.batches.batch(0, first_rows))).float()
        self.validation = group.send(_dense(activations.validation_rows())[:, 0]).float()
        model.coder.fit_scale(self.sample[:, 0])
        model.control.fit_scale(self.sample[:, 1])
        self.validators: list[Validator] = [self._task_figures]

    def loss(self, network: nn.Module, number: int, rows: slice) -> Tensor:
        return network(self.group.send(*self.batch(number, rows)).float()) / self.plan.batch_size

    def _bits_per_byte(self, edit: Edit | None) -> float:
        assert self.writer
        bits, size = self.writer.bits(self.texts, edit)
        return float(bits.sum() / size.sum())

    @cached_property
    def _own_bits_per_byte(self) -> float:
        return self._bits_per_byte(None)

    @torch.no_grad()
    def _task_figures(self, model: Dictionary) -> dict[str, float]:
        """Also sets the thresholds."""
        self.group.copy_buffers_from_first(model)
        coder, rows = model.coder, self.validation
        fires = coder.calibrate(self.sample[:, 0])
        model.control.calibrate(self.sample[:, 1])
        error = active = 0.0
        for part in rows.split(ROWS_AT_ONCE):
            units = coder.encode(part)
            error += float((coder.mean + coder.offsets(units) - part).square().sum())
            active += int(units.count_nonzero())
            fires |= units.any(0)
        lost = None
        if self.writer:
            lost = (
                self._bits_per_byte(Edit(model.site, coder.reconstruct)) - self._own_bits_per_byte
            )
        variance = max(float((rows - coder.mean).square().sum()), 1e-12)
        dead = 1 - float(fires.float().mean())
        quality = Quality(
            rows.shape[1], coder.size, error / variance, active / len(rows), dead, lost
        )
        return self.group.from_first(self.plan.task.figures_of(quality))

    def state(self) -> dict[str, Tensor]:
        return {}

    snapshot = state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass
