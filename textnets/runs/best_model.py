"""A run's best checkpoint as a whole model."""

from dataclasses import replace

import torch

from textnets import __version__
from textnets.bundle import Model, remember_texts
from textnets.models.settings import WATCHED_METRICS, Settings
from textnets.runs.folder import RunFolder
from textnets.training.held_out import read_learned_texts
from textnets.training.learner import section
from textnets.training.tasks import training_task


def best_model(folder: RunFolder) -> Model:
    record = folder.record()
    settings, metric = Settings.from_flat(record.values), record.metric.name
    task, cache = (
        training_task(settings),
        folder.storage / record.features if record.features else None,
    )
    report, tensors = folder.checkpoints.best(record.metric)
    model = task.reopen(settings, cache)
    model.network.load_state_dict(section("model", tensors))
    metrics = {metric: report.metrics[metric]}  # It comes first, so that it is shown first.
    for name, score in report.metrics.items():
        if name.startswith("val_") or name.endswith(WATCHED_METRICS):
            metrics[name] = score
    if record.validation and record.validation.majority_accuracy is not None:
        metrics["val_majority_accuracy"] = record.validation.majority_accuracy
    model.provenance = replace(
        model.provenance,
        corpus=record.corpus,
        metric=metric,
        metrics=metrics | model.provenance.metrics,
        validation=record.validation,
        watched=record.watched,
        step=report.step,
        bytes_seen=round(report.metrics["bytes_seen"]),
        made_with={"textnets": __version__, "torch": str(torch.__version__)},
        parent=settings.train.parent,
    )
    if record.texts:
        learned = read_learned_texts(folder.storage / record.texts)
        remember_texts(model, task.with_fold_answers(learned, section("task", tensors)))
    return model
