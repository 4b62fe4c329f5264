"""The stages after the swept classifier: its rival, and the better one's test and probe."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from textnets.bundle import learned_texts
from textnets.config.spaces import Space
from textnets.corpus.polarity import YES
from textnets.evaluation.linear_peer import linear_peer
from textnets.evaluation.scores import ClassifierScores, Evaluation
from textnets.io.readers.options import ReadOptions
from textnets.pipeline.planner import Estimate, Planner, Stage, between
from textnets.pipeline.recipes import TOKENS
from textnets.pipeline.runner import StageRun
from textnets.pipeline.stages.classifier import FINAL, has_classes
from textnets.pipeline.stages.probing import probed, supported_concept
from textnets.planning.costs import INFERENCE_GAIN
from textnets.probing.concepts import LABEL_CONCEPT, Target
from textnets.probing.documents import Document
from textnets.probing.rows import ProbeRows
from textnets.records import Json, from_json
from textnets.registry.finishing import register_folder
from textnets.registry.opening import open_model
from textnets.registry.store import Store
from textnets.stages import evaluate, probe

TOKEN_CLASSIFIER = "token classifier"
PEER_BYTES_PER_SECOND = 8e5
TOKEN_SETUP_SECONDS_PER_BYTE = 1.5e-6  # for its vocabulary, its features and its n-gram solver
STATIC_VECTOR_SECONDS = 25  # for a small encoder, on two cores
PROBE_SECONDS_PER_DOCUMENT = 2e-3  # of searching a classifier's units, for each class
LEAST_PROBED_DOCUMENTS, LEAST_PROBED_CLASSES = 1000, 6


def _estimate_tokens(plan: Planner, stage: Stage) -> Estimate:
    """It would rather make fewer passes than read less of the corpus, down to two."""
    size, speed, seconds = plan.size, plan.speeds.token_classifier, plan.seconds_for(stage.name)
    assert speed
    used = min(seconds / (TOKEN_SETUP_SECONDS_PER_BYTE + 2 / speed), size.training_bytes)
    used = max(used, min(1000 * size.row_bytes, size.training_bytes))
    setup = used * TOKEN_SETUP_SECONDS_PER_BYTE
    read = min(plan.constraints.token_passes * used, max((seconds - setup) * speed, used))
    # The other classifier is scored on the same rows to choose the champion, and is far slower.
    rows = between(
        seconds / 10 * INFERENCE_GAIN * plan.speeds.classifier / size.row_bytes, 1000, 10_000
    )
    sizes = {"fraction": used / size.training_bytes, "validation_rows": rows}
    vectors = STATIC_VECTOR_SECONDS if plan.speeds.encoder else 0
    return plan.reading(stage, vectors + setup + read / speed, read), sizes


def _train_tokens(run: StageRun) -> Json:
    planned = {"train.validation_rows": run.sizes["validation_rows"]}
    if run.sizes["fraction"] < 0.8:
        planned["train.data_fraction"] = run.sizes["fraction"]
    result = run.train(Space.of_recipe(TOKENS, planned | (run.recipes.for_tokens or {})))
    if TOKEN_CLASSIFIER not in run.journal.reports:
        # As a version of the other classifier, it becomes the champion if it is better.
        with run.counting():
            name = run.request.model_name("classifier")
            version = register_folder(Store.open(), name, open_model(result.model))
            run.journal.reports[TOKEN_CLASSIFIER] = (
                version.model if version.champion else run.source
            )
    return {"token_classifier": result}


def _better(run: StageRun) -> str:
    """Returns the final classifier that did better on the validation split."""
    return run.journal.reports.get(TOKEN_CLASSIFIER, run.source)


def _estimate_probe(plan: Planner, stage: Stage) -> Estimate:
    """Each class is a search of its own, so a short budget leaves out the rarer ones."""
    size, seconds = plan.size, plan.seconds_for(stage.name)
    # The classifier's untrained copy reads every text too, as a control.
    speed = INFERENCE_GAIN * (plan.speeds.token_classifier or plan.speeds.classifier) / 2
    reading = size.row_bytes / speed
    fitting = (seconds / LEAST_PROBED_DOCUMENTS - reading) / PROBE_SECONDS_PER_DOCUMENT
    classes = between(fitting, LEAST_PROBED_CLASSES, math.inf)
    each = reading + PROBE_SECONDS_PER_DOCUMENT * min(classes, size.classes)
    documents = plan.documents(stage, each, LEAST_PROBED_DOCUMENTS, 10_000)
    forecast = plan.reading(stage, documents * each, documents * size.row_bytes)
    return forecast, {"documents": documents, "classes": classes}


def _commonest_classes(
    count: int, documents: Sequence[Document], positions: ProbeRows
) -> list[Target]:
    targets = LABEL_CONCEPT.targets(documents, positions)
    return sorted(targets, key=lambda target: -(target.y == YES).sum())[:count]


def _probe(run: StageRun) -> Json:
    concept = replace(LABEL_CONCEPT, targets=partial(_commonest_classes, run.sizes["classes"]))
    concepts = supported_concept(run, [concept])
    return {"classifier_probe": probed(run, _better(run), concepts)} if concepts else {}


def _estimate_atlas(plan: Planner, stage: Stage) -> Estimate:
    size, speeds = plan.size, plan.speeds
    each = size.row_bytes / INFERENCE_GAIN / (speeds.token_classifier or speeds.classifier)
    documents = plan.documents(stage, each, LEAST_PROBED_DOCUMENTS, 10_000)
    return plan.reading(stage, documents * each, documents * size.row_bytes), {
        "documents": documents
    }


def _estimate_test(plan: Planner, stage: Stage) -> Estimate:
    size, half = plan.size, plan.seconds_for(stage.name) / 2
    rows_a_second = INFERENCE_GAIN * plan.speeds.classifier / size.row_bytes
    rows = between(half * rows_a_second, 1000, max(size.test_rows, 1))
    peer_bytes = between(half * PEER_BYTES_PER_SECOND, 2e6, min(size.training_bytes, 1e8))
    seconds = rows / rows_a_second + peer_bytes / PEER_BYTES_PER_SECOND
    gain = max((plan.speeds.token_classifier or 0) / plan.speeds.classifier, 1)
    sizes = {"rows": rows, "token_rows": round(gain * rows), "peer_bytes": peer_bytes}
    return plan.reading(stage, seconds, 0), sizes


def _test(run: StageRun) -> Json:
    model = _better(run)
    corpus = run.corpus.head("test", run.sizes["rows" if model == run.source else "token_rows"])
    if not corpus.labelled_rows("test"):
        return {}
    if stored := run.stored_report(run.source, evaluate.SCORES, evaluate.PAGE):
        keys = "model", "corpus", "split", "left_out", "unknown_texts_of"
        scores = from_json(ClassifierScores, stored)
        result = Evaluation(**{key: stored[key] for key in keys}, scores=scores)
    else:
        with run.reporting(run.source):
            learned = learned_texts(open_model(model))
            run.journal.peer = linear_peer(corpus, run.sizes["peer_bytes"], learned)
            result = evaluate.evaluate(
                [model], corpus, "test", ReadOptions(), run.folder, run.ledger
            )
    return {"evaluation": result} | ({"linear_svm": run.journal.peer} if run.journal.peer else {})


STAGES = [
    Stage(
        name=TOKEN_CLASSIFIER,
        needs=FINAL,
        share=0.11,
        applies=lambda plan: bool(plan.speeds.token_classifier),
        estimate=_estimate_tokens,
        run=_train_tokens,
        trains=("train", "token-classifier"),
        summary=Path(__file__).with_name("classifiers.html").read_text(),
    ),
    Stage(
        name="test",
        needs=FINAL,
        share=0.015,
        starts=0.5,
        applies=has_classes,
        estimate=_estimate_test,
        run=_test,
        folder="evaluation",
        place=10,
        files=evaluate.FILES,
        summary=Path(__file__).with_name("test.html").read_text(),
    ),
    Stage(
        name="classifier probe",
        needs=FINAL,
        share=0.05,
        starts=0.5,
        applies=lambda plan: has_classes(plan) and plan.constraints.classifier_has_units,
        estimate=_estimate_probe,
        run=_probe,
        folder="classifier-probe",
        place=30,
        files=probe.FILES,
        summary='{{ findings("Units of the classifier", result.classifier_probe, '
        '"classifier-probe") }}',
    ),
    Stage(
        name="classifier atlas",
        needs=FINAL,
        share=0.005,
        starts=0.25,
        applies=lambda plan: has_classes(plan) and plan.constraints.classifier_has_units,
        estimate=_estimate_atlas,
        run=lambda run: {"classifier_atlas": probed(run, _better(run), [])},
        folder="classifier-atlas",
        place=31,
        files=probe.FILES,
        summary='<p><a href="classifier-atlas/report.html">The classifier\'s atlas</a> names each '
        "of its units, and shows the texts that fire it.</p>",
    ),
]
