"""The thesis's study: each classifier on each kind of features and each corpus."""

import hashlib
import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import torch

from textnets.cluster.capacity import choose_workers
from textnets.cluster.connection import connect
from textnets.cluster.mapping import map_on_ray
from textnets.cluster.placement import require_shared
from textnets.cluster.remote_calls import side_by_side
from textnets.cluster.workers import wanted_gpus
from textnets.config.recipes import keys_of, load_settings
from textnets.corpus.manifest import Corpus
from textnets.errors import RunError, UserError, suggest
from textnets.evaluation.outcomes import outcomes_of
from textnets.evaluation.scores import DETAILS, scores_of
from textnets.features.cache import class_labels, vectors_file
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, PathLike, claim_folder, storage_root, write_together
from textnets.models.kinds import kind_named
from textnets.models.settings import LATER_KEYS, Settings
from textnets.thesis.table3 import CELLS, CURVE_CELLS, DEPARTURES, FRACTIONS, OUTPUTS, write_up
from textnets.training.job import Job, best_model
from textnets.training.run_folder import RunFolder, storable
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Cell:
    name: str
    corpus: Corpus
    settings: Settings
    budget: int | None
    test_rows: int | None

    @cached_property
    def key(self) -> str:
        """The same for the same work, so that a finished cell is found again."""
        unused = LATER_KEYS.keys() - self.settings.later_keys_in_use
        work = [
            self.name,
            self.corpus.fingerprint,
            {key: value for key, value in self.settings.flat().items() if key not in unused},
            self.budget,
            self.test_rows,
        ]
        if self.settings.features and (vectors := self.settings.features.vectors):
            work.append(vectors_file(vectors).sha256())
        return hashlib.sha256(json.dumps(work).encode()).hexdigest()[:16]

    def job(self, storage: Location) -> tuple[Job, float]:
        """Cut to the budget; and the share of the recipe's training that is left."""
        job = Job.of(self.settings, self.corpus, storage, map_on_ray)
        if self.budget is None or self.settings.kind.estimator:
            return job, 1
        steps = min(job.plan.steps, math.ceil(self.budget / job.plan.batch_size))
        train = replace(self.settings.train, max_steps=steps)
        return replace(job, settings=replace(self.settings, train=train)), steps / job.plan.steps


def _cells(
    corpora: Mapping[str, Corpus],
    overrides: Mapping[str, Any],
    budget: int | None,
    test_rows: int | None,
) -> Iterator[_Cell]:
    known = set().union(*(keys_of(kind_named(kind)) for kind, _ in CELLS))
    known -= LATER_KEYS.keys() - {"train.metric"}
    for key in overrides.keys() - known:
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
                    name, corpus, load_settings(kind, values), budget if neural else None, test_rows
                )


def _run_cell(
    cell: _Cell, job: Job, share: float, folder: RunFolder, device: torch.device
) -> tuple[str, dict[str, Any]]:
    assert job.features and job.settings.features
    result = {
        "corpus": cell.name,
        "classifier": job.settings.model.kind,
        "features": job.settings.features.kind,
        "data_fraction": job.settings.train.data_fraction,
        "training_rows": sum(shard.rows for shard in job.features.shards("train")),
        "examples_seen": job.plan.steps * job.plan.batch_size,
        "share_of_recipe": share,
    }
    device = torch.device("cpu") if job.settings.kind.estimator else device
    try:
        history = [report for report in job.run(folder, WorkerGroup(device)) if report.metrics]
    except (RunError, UserError) as error:
        return cell.key, result | {"error": str(error)}
    model = best_model(folder)
    model._network.to(device)
    batches = cell.corpus.record_batches("test", cell.test_rows)
    rows = [row for batch in batches for row in outcomes_of(model, batch)]
    scores = {k: v for k, v in scores_of(rows, model.labels).items() if k not in DETAILS}
    curve = [
        [r.step * job.plan.batch_size, r.metrics["val_accuracy"]] for r in history if r.validated
    ]
    return cell.key, result | scores | {"seconds": history[-1].metrics["seconds"], "curve": curve}


def reproduce(
    assignments: Sequence[str],
    out: PathLike,
    budget: int | None,
    test_rows: int | None,
    settings: Mapping[str, Any],
    gpus_per_worker: float | None,
    storage: PathLike | None,
    overwrite: bool,
) -> dict[str, Any]:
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
    claim_folder(folder, list(OUTPUTS), overwrite or (folder / "cells").is_folder())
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
                job, share = cell.job(root)
                run = RunFolder.create(
                    root / "runs" / ".reproduce" / cell.key, kind="cell", **job.record(root)
                )
                work.append(partial(_run_cell, cell, job, share, run))
            for done, (key, result) in enumerate(side_by_side(work, spec), 1):
                files[key].write_json(result)
                update(done, f"{result['corpus']} {result['classifier']} {result['features']}")
    study = {
        "budget": budget,
        "test_rows": test_rows,
        "settings": storable(settings),
        "cells": [f.read_json() for f in files.values()],
    }
    write_together(folder, write_up(study))
    return study | {"out": str(folder), "cells_run": len(missing)}
