"""The language model's stages: its sweep, its final run, and the stages that read it."""

import logging
import math
from dataclasses import replace
from functools import partial

from textnets.bundle import probeable_of, untrained_model
from textnets.config.recipes import keys_of
from textnets.config.spaces import Space
from textnets.errors import UserError
from textnets.io.progress import quietly
from textnets.models.settings import BUDGET_KEYS, Values
from textnets.pipeline.planner import (
    LANGUAGE_MODEL,
    Estimate,
    Planner,
    Stage,
    Work,
    between,
    lstm_parameters,
)
from textnets.pipeline.recipes import UNITS, Recipes, trial_budget
from textnets.pipeline.runner import StageRun
from textnets.pipeline.stages.probing import probed, supported_concept
from textnets.planning.costs import BYTES_PER_WORD, INFERENCE_GAIN, STARTING_SECONDS
from textnets.probing.concepts import LABEL_CONCEPT, SENTIMENT
from textnets.probing.watching import Watch
from textnets.records import Json
from textnets.runs import sweep_report
from textnets.stages import probe
from textnets.training.plan import Plan

logger = logging.getLogger(__name__)

WIDEST_TRIAL = 512  # that the plan counts on
SEARCH_SECONDS_PER_VALUE = 2e-5  # of a probe, for each document and unit
BYTES_LIKE_A_DICTIONARY_ROW = 6  # A dictionary's row costs as much to train on as these do.
MOST_DICTIONARY_ROWS, MOST_DOCUMENTS = 250_000, 10_000


def _estimate_sweep(plan: Planner, stage: Stage) -> Estimate:
    speeds, narrow = plan.speeds, min(plan.units, WIDEST_TRIAL)
    final_bytes = plan.lm_bytes(plan.units)
    forecast, sizes = plan.sweep(
        stage, speeds.at_width(narrow), final_bytes, lstm_parameters(narrow)
    )
    return forecast, sizes | {"units": plan.units}


def sweep_space(recipes: Recipes, work: Work) -> Space:
    planned = trial_budget(work, SWEEP.name)
    if (widths := recipes.lm.sweep({}).searched.get(UNITS)) and widths.kind == "choice":
        # A trial that is much wider than the final model would hardly get started.
        narrowest, widest = sorted(widths.values)[:2], 2 * work.sizes[SWEEP.name]["units"]
        planned[UNITS] = [width for width in widths.values if width <= widest or width in narrowest]
    return recipes.lm.sweep(planned)


def _estimate_final(plan: Planner, stage: Stage) -> Estimate:
    work, training = plan.work, plan.language_model(plan.units)
    left = work.budget - plan.starting(stage) - sum(own.seconds for own in work.stages.values())
    speed, most = plan.machines.speed_of(training), plan.passes * plan.size.training_bytes
    forecast = plan.costs.training(
        stage.name, replace(training, read=most), max(left, work.budget / 8)
    )
    sizes = {"units": plan.units, "speed": speed, "passes": plan.passes}
    return replace(forecast, note=f"{plan.units} units"), sizes


def _final_space(run: StageRun) -> Space:
    family, best, units = run.recipes.lm, run.winner, run.sizes["units"]
    swept = sweep_space(run.recipes, run.work)
    won, size = swept.settings(best.settings), sum(x.bytes for x in run.corpus.shards("train"))
    # Time usually ends the run first, so the batch follows the forecast and not this limit.
    planned: Values = {"train.max_bytes": math.ceil(run.sizes["passes"] * size)}
    if not family.for_final.keys() & set(BUDGET_KEYS):
        read = run.work.stages[LANGUAGE_MODEL].bytes
        forecast = replace(won, train=replace(won.train, max_steps=None, max_bytes=read))
        planned["train.batch_size"] = Plan.of(forecast, 1, size).batch_size
    if UNITS not in keys_of(won.kind):
        return family.final(swept, best, planned)
    # The best rate falls with the width, so it carries over as a multiple of the usual one.
    wide = swept.settings(best.settings | {UNITS: units})
    usual = [own.kind.default_lr(own.model, own.train.optimizer) for own in (won, wide)]
    rate = {"train.lr": won.train.lr * usual[1] / usual[0]} if won.train.lr else {}
    return family.final(swept, best, planned | rate | {UNITS: units})


def _watchable_concepts(run: StageRun) -> list[str]:
    try:
        with quietly():
            watch = Watch.of([SENTIMENT.name], run.corpus, ()).sized(0)
            watch.check(probeable_of(untrained_model(run.recipes.usual_lm(8))))
    except UserError:
        logger.info("Not watching sentiment: the validation split has too few ratings.")
        return []
    return [SENTIMENT.name]


def _train_final(run: StageRun) -> Json:
    seconds, space = run.journal.settle_language_model(), _final_space(run)
    watch = [] if space.settings().watched_concept else _watchable_concepts(run)
    result = run.train(space, on_all_workers=True, watch=watch)
    # A run that had already reached its last step has not taken up a larger budget.
    folder = run.latest_folder()
    run.work.allowed[LANGUAGE_MODEL] = (folder and folder.record().seconds) or seconds
    return {"language_model": result}


def _reading_speed(plan: Planner) -> float:
    """The model's untrained copy reads every text too, as a control."""
    return INFERENCE_GAIN * plan.speeds.at_width(plan.units) / 2


def estimate_probe(least: int, plan: Planner, stage: Stage) -> Estimate:
    each = plan.size.row_bytes / _reading_speed(plan) + SEARCH_SECONDS_PER_VALUE * plan.units
    documents = plan.documents(stage, each, least, MOST_DOCUMENTS)
    forecast = plan.reading(stage, documents * each, documents * plan.size.row_bytes)
    return forecast, {"documents": documents}


def _probe(run: StageRun) -> Json:
    return {"probe": probed(run, run.source, supported_concept(run, [SENTIMENT, LABEL_CONCEPT]))}


def _estimate_dictionary(plan: Planner, stage: Stage) -> Estimate:
    speed, half = _reading_speed(plan), plan.seconds_for(stage.name) / 2
    words = min(plan.size.training_bytes / BYTES_PER_WORD, MOST_DICTIONARY_ROWS)
    rows = between(half * speed / BYTES_PER_WORD, 30_000, max(words, 1))
    training = 2 * MOST_DICTIONARY_ROWS * BYTES_LIKE_A_DICTIONARY_ROW / speed
    seconds = rows * BYTES_PER_WORD / speed + min(training, max(half, STARTING_SECONDS))
    return plan.reading(stage, seconds, rows * BYTES_PER_WORD, 4 * rows * plan.units), {
        "rows": rows
    }


def _train_dictionary(run: StageRun) -> Json:
    values = {"model.max_rows": run.sizes["rows"]} | run.recipes.for_dictionary
    space = Space.of_recipe("dictionary", values | {"model.source": run.source})
    return {"dictionary": run.train(space)}


SWEEP = Stage(
    name="language model sweep",
    share=0.05,
    estimate=_estimate_sweep,
    run=lambda run: {"language_model_sweep": run.sweep(sweep_space(run.recipes, run.work))},
    trains=("sweep", "lm"),
    folder="language-model-sweep",
    files=sweep_report.FILES,
)
FINAL = Stage(
    name=LANGUAGE_MODEL,
    needs=SWEEP.name,
    share=0,
    estimate=_estimate_final,
    run=_train_final,
    trains=("train", "lm"),
    summary='{{ family("The language model", result.language_model_sweep, result.language_model, '
    '"language-model-sweep") }}',
)
READERS = [
    Stage(
        name="probe",
        needs=LANGUAGE_MODEL,
        share=0.04,
        starts=0.5,
        estimate=partial(estimate_probe, 1500),
        run=_probe,
        folder="probe",
        place=50,
        files=probe.FILES,
        summary='{{ findings("Units of the language model", result.probe, "probe") }}',
    ),
    Stage(
        name="dictionary",
        needs=LANGUAGE_MODEL,
        share=0.02,
        estimate=_estimate_dictionary,
        run=_train_dictionary,
        trains=("train", "dictionary"),
    ),
    Stage(
        name="atlas",
        needs="dictionary",
        share=0.01,
        starts=0.5,
        estimate=partial(estimate_probe, 1000),
        run=lambda run: {"atlas": probed(run, run.source, [])},
        folder="atlas",
        place=51,
        files=probe.FILES,
        summary='<p><a href="atlas/report.html">The atlas</a> shows what the model has learned, '
        "as the units of the dictionary <code>{{ result.dictionary.model }}</code>.</p>",
    ),
]
