"""The thesis's study: each classifier on each kind of features and each corpus."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import torch

from textnets.bundle import learned_texts
from textnets.cluster.capacity import choose_workers, require_shared
from textnets.cluster.connection import connect
from textnets.cluster.mapping import map_on_ray
from textnets.cluster.remote_calls import side_by_side
from textnets.config.recipes import keys_of
from textnets.config.spaces import Space
from textnets.corpus.copies import find_learned
from textnets.corpus.manifest import Corpus
from textnets.errors import RunError, UserError, suggest
from textnets.evaluation.outcomes import outcomes_of
from textnets.evaluation.scores import classifier_scores
from textnets.features.cache import class_labels, vectors_file
from textnets.io.outputs import Ledger, Outputs, has_key
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, PathLike, cache_key, storage_root
from textnets.models.kinds import kind_named
from textnets.records import Json, optional, to_json
from textnets.registry.opening import open_source
from textnets.runs.best_model import best_model
from textnets.runs.folder import RUNS, RunFolder, storable
from textnets.runs.life import running
from textnets.runs.workers import wanted_gpus
from textnets.runs.workspace import Run, RunRequest, resolve_request
from textnets.thesis.table3 import CELLS, CURVE_CELLS, DEPARTURES, FRACTIONS, OUTPUTS, write_up
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

CELL_RUNS = ".reproduce"
NOT_IN_THE_THESIS = {
    "train.folds",
    "train.multi_label",
    "train.parent",
    "features.encoder",
    "features.teacher",
    "features.max_ngrams",
}


@dataclass(frozen=True)
class CellResult:
    corpus: str
    classifier: str
    features: str
    data_fraction: float
    training_rows: int
    examples_seen: int
    share_of_recipe: float
    error: str | None = optional()  # A cell that has one lacks all that follows.
    rows: int | None = optional()
    left_out: int | None = optional()
    accuracy: float | None = optional()
    accuracy_interval: tuple[float, float] | None = optional()
    macro_f1: float | None = optional()
    majority_accuracy: float | None = optional()
    any_label_accuracy: float | None = optional()
    unseen_labels: list[str] | None = optional()
    calibration_error: float | None = optional()
    seconds: float | None = optional()
    curve: list[tuple[int, float]] | None = optional()  # examples seen, and validation accuracy


@dataclass(frozen=True)
class _Cell:
    name: str
    corpus: Corpus
    space: Space
    budget: int | None
    test_rows: int | None

    @cached_property
    def key(self) -> str:
        """The same for the same work, so that a finished cell is found again."""
        settings = self.space.settings()
        vectors = settings.features and settings.features.vectors
        work = self.name, self.corpus.fingerprint, settings.flat(), self.budget, self.test_rows
        return cache_key([work, vectors and vectors_file(vectors).sha256()])

    def open_run(self, storage: Location) -> tuple[Run, float]:
        """Cut to the budget; and the share of the recipe's training that is left."""
        request = RunRequest("cell", CELL_RUNS, self.space, self.corpus, storage)
        folder = RunFolder(storage / RUNS / CELL_RUNS / self.key)
        with resolve_request(request, open_source) as workspace:
            whole = job = workspace.job(workspace.space.settings(), map_on_ray, folder)
            if self.budget:
                steps = math.ceil(self.budget / whole.plan.batch_size)
                job = whole.with_steps(min(whole.plan.steps, steps))
            return workspace.run_of(job, folder), job.plan.steps / whole.plan.steps


def _cells(
    corpora: Mapping[str, Corpus],
    overrides: Mapping[str, Any],
    budget: int | None,
    test_rows: int | None,
) -> Iterator[_Cell]:
    known = set().union(*(keys_of(kind_named(kind)) for kind, _ in CELLS))
    known -= NOT_IN_THE_THESIS
    if key := min(overrides.keys() - known, default=None):
        raise UserError(f"No classifier of the thesis has a setting {key}. {suggest(key, known)}")
    for name, corpus in corpora.items():
        for kind, features in CELLS:
            neural = not kind_named(kind).estimator
            own = {
                key: value
                for key, value in overrides.items()
                if key in keys_of(kind_named(kind))
                and (neural or not key.startswith("train."))
                and (features == "word2vec" or key != "features.vectors")
            }
            own = DEPARTURES.get((kind, name.lower()), {}) | own
            for fraction in FRACTIONS if (kind, features) in CURVE_CELLS else (1,):
                values = own | {"features.kind": features, "train.data_fraction": fraction}
                yield _Cell(
                    name,
                    corpus,
                    Space.of_recipe(kind, values),
                    budget if neural else None,
                    test_rows,
                )


def _run_cell(cell: _Cell, run: Run, share: float, device: torch.device) -> tuple[str, CellResult]:
    job, settings = run.job, run.job.settings
    assert settings.features
    result = CellResult(
        corpus=cell.name,
        classifier=settings.model.kind,
        features=settings.features.kind,
        data_fraction=settings.train.data_fraction,
        training_rows=job.task.size(job.inputs).rows,
        examples_seen=job.plan.steps * job.plan.batch_size,
        share_of_recipe=share,
    )
    device = torch.device("cpu") if settings.kind.estimator else device
    try:
        with running(run.folder, run.record):
            history = [r for r in job.run(run.folder.checkpoints, WorkerGroup(device)) if r.metrics]
    except (RunError, UserError) as error:
        return cell.key, replace(result, error=str(error))
    model = best_model(run.folder).to(str(device))
    learned, batches = (
        learned_texts(model),
        cell.corpus.record_batches("test", cell.test_rows),
    )
    rows = [row for batch in batches for row in outcomes_of(model, batch)]
    unseen = list(compress(rows, ~find_learned([row.signature for row in rows], learned)))
    if not unseen:
        return cell.key, replace(result, error="It has learned from the text of every test row.")
    scores = classifier_scores(unseen, model.labels)
    return cell.key, replace(
        result,
        rows=scores.rows,
        left_out=len(rows) - len(unseen),
        accuracy=scores.accuracy,
        accuracy_interval=scores.accuracy_interval,
        macro_f1=scores.macro_f1,
        majority_accuracy=scores.majority_accuracy,
        any_label_accuracy=scores.any_label_accuracy,
        unseen_labels=scores.unseen_labels,
        calibration_error=scores.calibration_error,
        seconds=history[-1].metrics["seconds"],
        curve=[
            (r.step * job.plan.batch_size, r.metrics["val_accuracy"])
            for r in history
            if r.validated
        ],
    )


def _claim(folder: Location, overwrite: bool) -> Outputs:
    """The study may rewrite its own tables and pictures. A cell's file is named by its work."""
    ledger, table = Ledger(folder, "reproduce", overwrite), folder / "table3.json"
    if (folder / "cells").is_folder() and has_key(table, "cells"):
        ledger = ledger.adopt([folder / name for name in OUTPUTS], written_last=table)
    return Outputs.claim(folder, OUTPUTS, ledger)


def reproduce(
    assignments: Sequence[str],
    out: PathLike,
    budget: int | None,
    test_rows: int | None,
    settings: Mapping[str, Any],
    gpus_per_worker: float | None,
    storage: PathLike | None,
    overwrite: bool,
) -> Json:
    corpora = {}
    for assignment in assignments:
        name, equals, path = assignment.partition("=")
        if not equals:
            raise UserError(f"Give each corpus as NAME=CORPUS, such as reuters={assignment}.")
        corpora[name] = Corpus.open(path)
        corpora[name].require("test")
        class_labels(corpora[name])
        if corpora[name].multi_label:
            raise UserError(
                f"The thesis gives a row one label. Prepare {path} without --multi-label."
            )
    folder, root = Location.of(out), storage_root(storage)
    outputs = _claim(folder, overwrite)
    cells = list(_cells(corpora, settings, budget, test_rows))
    files = {cell.key: folder / "cells" / f"{cell.key}.json" for cell in cells}
    missing = [
        cell
        for cell in cells
        if not files[cell.key].is_file() or "error" in files[cell.key].read_json()
    ]
    logger.info("%d of %d cells are already finished.", len(cells) - len(missing), len(cells))
    if missing:
        with connect(), progress_bar("Cells", len(missing)) as update:
            for location in (root, *(corpus.location for corpus in corpora.values())):
                require_shared(location, "The storage folder or a corpus")
            spec, work = choose_workers((1, 1), wanted_gpus(gpus_per_worker), len(missing)), []
            logger.info("The networks train on %ss.", "GPU" if spec.gpus else "CPU")
            for cell in missing:
                work.append(partial(_run_cell, cell, *cell.open_run(root)))
            for done, (key, result) in enumerate(side_by_side(work, spec), 1):
                files[key].write_json(to_json(result))
                update(done, f"{result.corpus} {result.classifier} {result.features}")
    study = {
        "budget": budget,
        "test_rows": test_rows,
        "settings": storable(settings),
        "cells": [f.read_json() for f in files.values()],
    }
    outputs.write(write_up(study))
    return study | {"out": str(folder), "cells_run": len(missing)}
