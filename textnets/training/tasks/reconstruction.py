"""Training a dictionary to rebuild its source's units."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn

from textnets.bundle import (
    Model,
    probeable_of,
    untrained_model,
)
from textnets.corpus.framing import clean
from textnets.corpus.learned import LearnedTexts
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.fitting.shards import Mapper
from textnets.features.ragged import FeatureColumns
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.models.dictionary.network import (
    BITS_LOST,
    RECONSTRUCTION,
    Dictionary,
    DictionarySettings,
    Quality,
)
from textnets.models.dictionary.sparse_coder import ROWS_AT_ONCE, SparseCoder
from textnets.models.probeable import Edit, Probeable
from textnets.models.provenance import Provenance
from textnets.models.settings import Settings
from textnets.training.batches import RowBatches
from textnets.training.memory import building_model
from textnets.training.objectives import Forward, Objective, Validator, ahead_of_gpu
from textnets.training.plan import Plan
from textnets.training.tasks.activations import (
    ActivationSet,
    RowSource,
    ensure_activations,
)
from textnets.training.tasks.dictionary_size import (
    MOST_ROWS,
    UNLABELLED_ACTIVE,
    LabelledUnits,
    best_size,
    size_without_labels,
)
from textnets.training.tasks.task import RunInputs, TrainingSize, TrainingTask
from textnets.training.worker_group import WorkerGroup

SAMPLE_ROWS = 16_384  # of training, for the scale, the threshold and the count of dead units
SCORED_TEXTS, SCORED_CHARS = 16, 256  # for the bits lost


def _dense(columns: FeatureColumns) -> Tensor:
    rows = columns["units"]
    return torch.from_numpy(rows.values).view(len(rows), 2, -1)


class _Validation:
    """Held-out units of the source, and a few texts to see what its predictions lose."""

    def __init__(self, source: Probeable, site: str, rows: Tensor, texts: Iterable[str]) -> None:
        self.site, self.rows = site, rows
        self.generator = source.generator if source.sites[site].per_position else None
        self.texts = [clean(text)[:SCORED_CHARS] for text in itertools.islice(texts, SCORED_TEXTS)]

    def _bits_per_byte(self, edit: Edit | None) -> float:
        assert self.generator
        bits, size = self.generator.bits(self.texts, edit)
        return float(bits.sum() / size.sum())

    @cached_property
    def _own_bits_per_byte(self) -> float:
        return self._bits_per_byte(None)

    @torch.no_grad()
    def metrics(self, coder: SparseCoder) -> dict[str, float]:
        rows, fires = self.rows, coder.peak > coder.threshold
        error = active = 0.0
        for part in rows.split(ROWS_AT_ONCE):
            units = coder.encode(part)
            error += float((coder.mean + coder.offsets(units) - part).square().sum())
            active += int(units.count_nonzero())
            fires |= units.any(0)
        lost = None
        if self.generator:
            lost = self._bits_per_byte(Edit(self.site, coder.reconstruct)) - self._own_bits_per_byte
        variance = max(float((rows - coder.mean).square().sum()), 1e-12)
        dead = 1 - float(fires.float().mean())
        return RECONSTRUCTION.metrics_of(
            Quality(rows.shape[1], coder.size, error / variance, active / len(rows), dead, lost)
        )


class ReconstructionObjective(Objective):
    guessing_loss = 1.0  # The error is a share of the variance.
    model: Dictionary

    def __init__(
        self,
        model: Dictionary,
        source: Probeable,
        activations: ActivationSet,
        validation_texts: Iterable[str],
        plan: Plan,
        group: WorkerGroup,
    ) -> None:
        self.model, self.plan, self.group = model, plan, group
        shards = activations.training_rows()
        self.batches = RowBatches(shards, plan.batch_size, plan.settings.seed)
        self.batch = ahead_of_gpu(lambda *which: [_dense(self.batches.batch(*which))], group.device)
        first_rows = slice(0, min(SAMPLE_ROWS, self.batches.rows))
        self.sample = group.send(_dense(self.batches.batch(0, first_rows))).float()
        held_out = group.send(_dense(activations.validation_rows())[:, 0]).float()
        self.validation = _Validation(source, model.site, held_out, validation_texts)
        model.coder.fit_scale(self.sample[:, 0])
        model.control.fit_scale(self.sample[:, 1])
        self.validators: list[Validator] = [self._task_metrics]

    def forward(self, network: nn.Module, number: int, rows: slice) -> Forward:
        units = self.group.send(*self.batch(number, rows)).float()
        return [units], units, network(units)

    def _task_metrics(self, model: Dictionary) -> dict[str, float]:
        """Also sets the thresholds."""
        self.group.copy_from_first(model.buffers())
        model.coder.calibrate(self.sample[:, 0])
        model.control.calibrate(self.sample[:, 1])
        return self.group.from_first(self.validation.metrics(model.coder))


def _activations(cache: Location | None) -> ActivationSet:
    assert cache
    return ActivationSet(cache)


def _own_settings(settings: Settings) -> DictionarySettings:
    return cast(DictionarySettings, settings.model)


def _size_file(activations: ActivationSet, settings: DictionarySettings) -> Location:
    """The choice is kept, so that trials and resumed runs have the same one."""
    return activations.folder / f"size-{settings.active or 'usual'}.json"


def _choose_size(activations: ActivationSet, inputs: RunInputs, width: int) -> None:
    own, corpus, stored = _own_settings(inputs.settings), inputs.corpus, activations.training_rows()
    if (file := _size_file(activations, own)).is_file():
        return
    candidates = own.candidates(width, sum(stored.sizes))
    if not corpus.manifest.labels:
        file.write_json(size_without_labels(candidates))
        return
    if sum(stored.sizes) > MOST_ROWS:
        return
    shards = corpus.training_shards(inputs.settings.train.data_fraction)
    training = LabelledUnits.of(
        map(stored.load, range(len(stored.sizes))),
        (row for shard, count in shards for row in corpus.shard_records(shard)[:count]),
    )
    validation = LabelledUnits.of(
        [activations.validation_rows()],
        (row for row in corpus.records("validation") if inputs.held_out.may_score(row.text)),
    )
    file.write_json(best_size(candidates, training, validation))


class Reconstruction(TrainingTask):
    def check(self, settings: Settings, corpus: Corpus, source: Model | None) -> Settings:
        super().check(settings, corpus, source)
        assert source
        own = replace(_own_settings(settings).at_site(probeable_of(source)), source=source.name)
        if settings.metric == BITS_LOST and not (
            probeable_of(source).generator and own.per == "position"
        ):
            raise UserError(
                "train.metric=bits_lost needs a language model's units for each position. "
                "Choose another, such as bits_saved."
            )
        return replace(settings, model=own)

    def compute_cache(
        self, inputs: RunInputs, source: Model | None, storage: Location, mapper: Mapper
    ) -> Location:
        own, fraction = _own_settings(inputs.settings), inputs.settings.train.data_fraction
        assert source and own.site
        width = probeable_of(source).sites[own.site].width
        activations = ensure_activations(
            storage,
            inputs.corpus,
            inputs.held_out,
            source,
            RowSource(own.site, own.per == "sentence"),
            own.max_rows,
            fraction,
            mapper,
        )
        if own.size is None and own.per == "document":
            _choose_size(activations, inputs, width)
        return activations.folder

    def settled(self, inputs: RunInputs, source: Model | None) -> Settings:
        own = _own_settings(inputs.settings)
        assert source and own.site
        width = probeable_of(source).sites[own.site].width
        if own.size is None and (file := _size_file(_activations(inputs.cache), own)).is_file():
            own = replace(own, size=(size := file.read_json()))
            if not (own.active or inputs.corpus.manifest.labels):
                own = replace(own, active=min(UNLABELLED_ACTIVE, max(size // 8, 1)))
        sized = own.sized(width, self.size(inputs).rows)
        return replace(inputs.settings, model=sized)

    def size(self, inputs: RunInputs) -> TrainingSize:
        shards = _activations(inputs.cache).shards("train")
        return TrainingSize(sum(s.rows for s in shards), sum(s.bytes for s in shards))

    def objective(
        self, inputs: RunInputs, plan: Plan, group: WorkerGroup
    ) -> ReconstructionObjective:
        activations = _activations(inputs.cache)
        source = probeable_of(activations.source(str(group.device)))
        with building_model(inputs.settings):
            model = cast(Dictionary, inputs.settings.build(source, 0).to(group.device))
        if inputs.parent:
            inputs.parent.start(model)
        texts = inputs.held_out.validation_texts(inputs.corpus)
        return ReconstructionObjective(model, source, activations, texts, plan, group)

    def reopen(self, settings: Settings, cache: Location | None, device: str = "cpu") -> Model:
        activations = _activations(cache)
        model = untrained_model(settings, source=activations.source(device))
        return replace(model, provenance=Provenance(source=activations.source_facts))

    def score(self, model: Model, rows: Sequence[Row], learned: LearnedTexts) -> dict[str, float]:
        assert model.source
        network, source = cast(Dictionary, model.network), probeable_of(model.source)
        rows_of, texts, count = RowSource(network.site, network.by_sentence), [], 0
        for row in rows:
            if count < rows_of.most_validation_rows:
                texts.append(row.text)
                count += rows_of.row_count(source, row.text)
        units = torch.from_numpy(rows_of.read(source, texts)).to(network.coder.mean)
        return _Validation(source, network.site, units, texts).metrics(network.coder)
