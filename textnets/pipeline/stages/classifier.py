"""The classifier's stages: its features, its sweep, its final run and its test."""

import logging
import math
from pathlib import Path

from textnets.bundle import learned_texts
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.evaluation.linear_peer import linear_peer
from textnets.evaluation.scores import ClassifierScores, Evaluation
from textnets.io.readers.options import ReadOptions
from textnets.pipeline.planner import INFERENCE_GAIN, Estimate, Planner, Stage, Work, between
from textnets.pipeline.recipes import Recipes, trial_budget
from textnets.pipeline.runner import StageRun
from textnets.planning.costs import BYTES_PER_WORD, WORDS_PER_CORE_SECOND
from textnets.records import Json, from_json
from textnets.registry.opening import open_model
from textnets.runs import sweep_report
from textnets.stages import evaluate
from textnets.training.plan import batch_for_rows

logger = logging.getLogger(__name__)

FEATURES, SWEEP, FINAL = "features", "classifier sweep", "classifier"
PEER_BYTES_PER_SECOND = 8e5


def _amounts(plan: Planner) -> tuple[float, int, int]:
    """Returns the bytes that the final run reads, the rows with features, and the bytes that the
    features are fitted on. Fitting and computing each get half of the features' time."""
    size, speeds, machines = plan.size, plan.speeds, plan.machines
    core_seconds = plan.seconds_for(FEATURES) / 2 * machines.cores
    computed = min(size.training_bytes, core_seconds * speeds.features)
    passes = plan.constraints.classifier_passes if plan.work.is_timed else 1
    read = min(speeds.classifier * machines.speedup * plan.seconds_for(FINAL), passes * computed)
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
    read, speeds = _amounts(plan)[0], plan.speeds
    return plan.costs.training(
        stage.name, read, speeds.classifier, speeds.classifier_parameters
    ), {}


def _train_final(run: StageRun) -> Json:
    swept = sweep_space(run.recipes, run.work, run.corpus)
    planned = {} if run.work.is_timed else {"train.epochs": 1}
    space = run.recipes.classifier.final(swept, run.winner, planned)
    return {"classifier": run.train(space, on_all_workers=True)}


def _estimate_test(plan: Planner, stage: Stage) -> Estimate:
    size, half = plan.size, plan.seconds_for(stage.name) / 2
    rows_a_second = INFERENCE_GAIN * plan.speeds.classifier / size.row_bytes
    rows = between(half * rows_a_second, 1000, max(size.test_rows, 1))
    peer_bytes = between(half * PEER_BYTES_PER_SECOND, 2e6, min(size.training_bytes, 1e8))
    seconds = rows / rows_a_second + peer_bytes / PEER_BYTES_PER_SECOND
    return plan.reading(stage, seconds, 0), {"rows": rows, "peer_bytes": peer_bytes}


def _test(run: StageRun) -> Json:
    corpus, model = run.corpus.head("test", run.sizes["rows"]), run.source
    if not corpus.labelled_rows("test"):
        return {}
    if stored := run.stored_report(model, evaluate.SCORES, evaluate.PAGE):
        keys = "model", "corpus", "split", "left_out", "unknown_texts_of"
        scores = from_json(ClassifierScores, stored)
        result = Evaluation(**{key: stored[key] for key in keys}, scores=scores)
    else:
        with run.reporting(model):
            learned = learned_texts(open_model(model))
            run.journal.peer = linear_peer(corpus, run.sizes["peer_bytes"], learned)
            result = evaluate.evaluate(
                [model], corpus, "test", ReadOptions(), run.folder, run.ledger
            )
    return {"evaluation": result} | ({"linear_svm": run.journal.peer} if run.journal.peer else {})


STAGES = [
    Stage(
        name=FEATURES,
        share=0.05,
        starts=0.5,
        needs_classes=True,
        estimate=_estimate_features,
        run=None,
    ),
    Stage(
        name=SWEEP,
        needs=FEATURES,
        share=0.11,
        needs_classes=True,
        estimate=_estimate_sweep,
        run=_sweep,
        trains=("sweep", "classifier"),
        folder="classifier-sweep",
        files=sweep_report.FILES,
    ),
    Stage(
        name=FINAL,
        needs=SWEEP,
        share=0.14,
        needs_classes=True,
        estimate=_estimate_final,
        run=_train_final,
        trains=("train", "classifier"),
        summary='{{ family("The classifier", result.classifier_sweep, result.classifier, '
        '"classifier-sweep") }}',
    ),
    Stage(
        name="test",
        needs=FINAL,
        share=0.02,
        starts=0.5,
        needs_classes=True,
        estimate=_estimate_test,
        run=_test,
        folder="evaluation",
        files=evaluate.FILES,
        summary=Path(__file__).with_name("test.html").read_text(),
    ),
]
