"""The swept classifier's stages: its features, its sweep and its final run."""

import logging
import math

from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.pipeline.planner import Estimate, Planner, Stage, Work, between
from textnets.pipeline.recipes import Recipes, trial_budget
from textnets.pipeline.runner import StageRun
from textnets.planning.costs import BYTES_PER_WORD, WORDS_PER_CORE_SECOND, Training
from textnets.records import Json
from textnets.runs import sweep_report
from textnets.training.pacing import MOST_VALIDATION_SHARE
from textnets.training.plan import batch_for_rows

logger = logging.getLogger(__name__)

FEATURES, SWEEP, FINAL = "features", "classifier sweep", "classifier"
THESIS_BATCH = 512


def has_classes(plan: Planner) -> bool:
    return plan.size.classes > 1


def _training(plan: Planner, read: float) -> Training:
    speeds, row_bytes = plan.speeds, plan.size.row_bytes
    rows = min(batch_for_rows(read / row_bytes / 4), THESIS_BATCH)
    return Training(speeds.classifier, speeds.classifier_parameters, rows, rows * row_bytes, read)


def _amounts(plan: Planner) -> tuple[float, int, int]:
    """Returns the bytes that the final run reads, the rows with features, and the bytes that the
    features are fitted on. Fitting and computing each get half of the features' time."""
    size, speeds, machines = plan.size, plan.speeds, plan.machines
    core_seconds = plan.seconds_for(FEATURES) / 2 * machines.cores
    computed = min(size.training_bytes, core_seconds * speeds.features)
    passes = plan.constraints.classifier_passes if plan.work.is_timed else 1
    seconds = plan.seconds_for(FINAL) * (1 - MOST_VALIDATION_SHARE)
    most = min(speeds.classifier * machines.workers * seconds, passes * computed)
    read = min(machines.speed_of(_training(plan, most)) * seconds, most)
    rows = between(min(read, computed) / size.row_bytes, 1000, math.inf)
    words = core_seconds * WORDS_PER_CORE_SECOND / 3
    return read, rows, between(words * BYTES_PER_WORD, 100_000, 48e6)


def _estimate_features(plan: Planner, _stage: Stage) -> Estimate:
    _, rows, fit_bytes = _amounts(plan)
    computed = min(rows * plan.size.row_bytes, plan.size.training_bytes)
    fitted = min(computed, fit_bytes) if plan.constraints.trains_vectors else 0
    return plan.costs.features(
        computed, plan.speeds.features, plan.constraints.features, fitted
    ), {}


def _estimate_sweep(plan: Planner, stage: Stage) -> Estimate:
    (read, rows, fit_bytes), speeds = _amounts(plan), plan.speeds
    forecast, sizes = plan.sweep(stage, speeds.classifier, read, speeds.classifier_parameters)
    return forecast, sizes | {
        "rows": rows,
        "fit_bytes": fit_bytes,
        "validation_rows": between(sizes["trial_bytes"] / plan.size.row_bytes / 8, 400, 10_000),
        "final_passes": read / plan.size.training_bytes,
    }


def sweep_space(recipes: Recipes, work: Work, corpus: Corpus) -> Space:
    sizes, rows = work.sizes[SWEEP], corpus.rows("train")
    planned = trial_budget(work, SWEEP) | recipes.classifier_features()
    planned["train.validation_rows"] = sizes["validation_rows"]
    planned["features.fit_bytes"] = sizes["fit_bytes"]
    if sizes["rows"] < 0.8 * rows:
        planned["train.data_fraction"] = sizes["rows"] / rows
    usual = recipes.usual_classifier()
    if usual.train.batch_size and not usual.kind.estimator:  # The thesis's is for far more steps.
        fitting = batch_for_rows(sizes["final_passes"] * rows / 4)
        planned["train.batch_size"] = min(fitting, usual.train.batch_size)
    return recipes.classifier.sweep(planned)


def _sweep(run: StageRun) -> Json:
    corpus = run.corpus
    if reason := (corpus.pooled() if corpus.has_few_labels else corpus).why_no_classifier():
        logger.info("Skipping the classifier. %s", reason)
        return {}
    return {"classifier_sweep": run.sweep(sweep_space(run.recipes, run.work, corpus))}


def _estimate_final(plan: Planner, stage: Stage) -> Estimate:
    work = _training(plan, _amounts(plan)[0])
    return plan.costs.training(stage.name, work, plan.seconds_for(stage.name)), {}


def _train_final(run: StageRun) -> Json:
    swept = sweep_space(run.recipes, run.work, run.corpus)
    planned = {} if run.work.is_timed else {"train.epochs": 1}
    space = run.recipes.classifier.final(swept, run.winner, planned)
    return {"classifier": run.train(space, on_all_workers=True)}


STAGES = [
    Stage(
        name=FEATURES,
        share=0.03,
        starts=0.5,
        applies=has_classes,
        estimate=_estimate_features,
        run=None,
    ),
    Stage(
        name=SWEEP,
        needs=FEATURES,
        share=0.08,
        applies=has_classes,
        estimate=_estimate_sweep,
        run=_sweep,
        trains=("sweep", "classifier"),
        folder="classifier-sweep",
        files=sweep_report.FILES,
    ),
    Stage(
        name=FINAL,
        needs=SWEEP,
        share=0.06,
        applies=has_classes,
        estimate=_estimate_final,
        run=_train_final,
        trains=("train", "classifier"),
        summary='{{ family("The swept classifier", result.classifier_sweep, result.classifier, '
        '"classifier-sweep") }}',
    ),
]
