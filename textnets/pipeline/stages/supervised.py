"""The stages that teach a copy of the language model one unit, and then probe and trace it."""

import itertools
import logging
import math
from functools import partial
from pathlib import Path

from textnets.config.spaces import Space
from textnets.errors import UserError
from textnets.models.provenance import SUPERVISE
from textnets.pipeline.planner import LANGUAGE_MODEL, Estimate, Planner, Stage, lstm_parameters
from textnets.pipeline.runner import StageRun
from textnets.pipeline.stages.language_model import estimate_probe
from textnets.pipeline.stages.probing import probed, supported_concept
from textnets.planning.costs import SPARE_STEPS
from textnets.probing.concepts import LABEL_CONCEPT, SENTIMENT, concept_named
from textnets.records import Json
from textnets.registry.opening import open_model
from textnets.stages import probe
from textnets.stages.trace import trace
from textnets.training.tasks.word_teacher import ensure_teacher

logger = logging.getLogger(__name__)

SUPERVISED = "supervised model"
MOST_BYTES = 60e6  # The unit cannot pass its teacher, and by then it has come close.
SLOWER = 1.1  # than the untaught model's training
TEACHER_SECONDS_PER_BYTE, TEACHER_BYTES = 6e-7, 32e6
TRACED_CHARS, LOOKED_AT = range(80, 300), 200


def _estimate(plan: Planner, stage: Stage) -> Estimate:
    speed, size = plan.speeds.at_width(plan.units) / SLOWER, plan.size.training_bytes
    seconds = plan.seconds_for(stage.name)
    fitting = min(min(size, TEACHER_BYTES) * TEACHER_SECONDS_PER_BYTE, seconds / 2)
    read = min(MOST_BYTES, plan.passes * size, (seconds - fitting) * speed)
    forecast = plan.reading(stage, fitting + read / speed, read, 4 * lstm_parameters(plan.units))
    # The fraction saves noting every text of a large corpus as learned.
    return forecast, {"bytes": read, "fraction": min(MOST_BYTES / size, 1), "documents": 2000}


def _train(run: StageRun) -> Json:
    kind, sizes = open_model(run.source).kind, run.sizes
    concepts = supported_concept(run, [SENTIMENT, *[LABEL_CONCEPT] * (not run.corpus.multi_label)])
    if not concepts or SUPERVISE not in Space.of_recipe(kind, {}).settings().flat():
        return {}
    with run.counting():
        try:  # The run will find this teacher in the cache.
            ensure_teacher(run.request.storage, run.corpus, sizes["fraction"], concepts[0].name)
        except UserError as reason:
            logger.info("Teaching no unit. %s", reason)
            return {}
    planned = {
        SUPERVISE: concepts[0].name,
        "train.parent": run.source,
        "train.max_bytes": math.ceil(sizes["bytes"] * (SPARE_STEPS if run.work.is_timed else 1)),
        "train.data_fraction": sizes["fraction"],
    }
    space = Space.of_recipe(kind, planned).with_values(run.recipes.for_supervised)
    return {"supervised_model": run.train(space)}


def _traced(run: StageRun, concept: str) -> Json:
    """Traces the test texts of a readable length in which the unit ends lowest and highest."""
    rows = itertools.islice(run.corpus.records("test"), LOOKED_AT)
    texts = sorted((row.text for row in rows), key=lambda text: len(text) not in TRACED_CHARS)
    result = trace(open_model(run.source), [x[: TRACED_CHARS.stop] for x in texts[:30]], concept)
    ordered = sorted(filter(None, result["traces"]), key=lambda spans: spans[-1]["value"])
    return result | {"traces": [*ordered[:1], *ordered[1:][-1:]]}


def _probe(run: StageRun) -> Json:
    taught = open_model(run.source).provenance.supervised
    assert taught
    found = probed(run, run.source, [concept_named(taught.concept)])
    first = taught.concept + (f":{taught.classes[0]}" if len(taught.classes) > 2 else "")
    return {"supervised_probe": found, "trace": _traced(run, first)}


STAGES = [
    Stage(
        name=SUPERVISED,
        needs=LANGUAGE_MODEL,
        share=0.12,
        applies=lambda plan: plan.size.has_labels_or_ratings,
        estimate=_estimate,
        run=_train,
        trains=("train", "supervised"),
    ),
    Stage(
        name="supervised probe",
        needs=SUPERVISED,
        share=0.02,
        starts=0.5,
        applies=lambda plan: plan.size.has_labels_or_ratings,
        estimate=partial(estimate_probe, 1000),
        run=_probe,
        folder="supervised-probe",
        place=40,
        files=probe.FILES,
        summary=Path(__file__).with_name("supervised.html").read_text(),
    ),
]
