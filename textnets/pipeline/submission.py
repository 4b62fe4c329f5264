"""One submission of a pipeline: its plan, its stages, and the page that sums them up."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

from textnets.cluster.capacity import holding_at_most
from textnets.cluster.connection import connect
from textnets.cluster.routing import routing_as_before
from textnets.corpus.manifest import is_corpus
from textnets.io.outputs import Outputs
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.pipeline.folder import claim_folder, owning_folder, require_same_corpus
from textnets.pipeline.inputs import CORPUS, Inputs, PipelineRequest
from textnets.pipeline.journal import INDEX, Journal
from textnets.pipeline.measuring import final_workers, measure
from textnets.pipeline.planner import (
    LANGUAGE_MODEL,
    PREPARE,
    Planner,
    forecast_of,
)
from textnets.pipeline.replanning import cut, progress_of, remaining
from textnets.pipeline.runner import Runner
from textnets.pipeline.stages import all_stages
from textnets.pipeline.summary import summary_page
from textnets.planning.costs import Forecast
from textnets.records import Json
from textnets.registry.store import Store, check_name
from textnets.stages.prepare import CorpusSummary

logger = logging.getLogger(__name__)


def _planner_for(
    request: PipelineRequest, inputs: Inputs, units: int | None = None, workers: int | None = None
) -> Callable[[float | None], Planner]:
    """Measures the machines, and returns a function from a budget to a planner for them.

    Unless the user or an earlier plan has given their number, only workers that help are used.
    """
    size, texts = inputs.survey()
    with connect():
        wanted = final_workers(request.workers, workers)
        machines, speeds = measure(request.recipes, size, texts, wanted, request.themes_encoder)
    constraints = request.recipes.constraints(size)
    constraints = replace(constraints, units=units or constraints.units)

    def planner(seconds: float | None) -> Planner:
        plan = Planner(all_stages(), size, speeds, machines, constraints, seconds)
        if request.workers.counts or workers:
            return plan
        helpful = machines.limited_to(machines.helpful_workers(plan.language_model(plan.units)))
        return Planner(all_stages(), size, speeds, helpful, constraints, seconds)

    return planner


def _planned(request: PipelineRequest, earlier: Journal | None) -> Journal:
    """Returns a new plan. `earlier` is the journal of submissions that came to no training."""
    seconds = request.seconds or (earlier.forecast.budget_seconds if earlier else None)
    planner = _planner_for(request, request.inputs)(seconds)
    work, machines = planner.plan(), planner.machines
    plan = forecast_of(work, machines, seconds, request.can_raise_time)
    plan.warnings.extend(machines.idle_warnings(planner.language_model(planner.units)))
    return Journal(work, plan, spent=earlier.spent if earlier else {})


def _cut(request: PipelineRequest, journal: Journal, seconds: float, began: float) -> None:
    progress, inputs = progress_of(journal, request, all_stages()), request.inputs
    if progress.finished >= journal.work.stages.keys():
        return
    if not inputs.given_corpus() and is_corpus(request.out / CORPUS):
        inputs = Inputs([request.out / CORPUS], ReadOptions(), Splitting())
    units = journal.work.sizes[LANGUAGE_MODEL]["units"] if LANGUAGE_MODEL in progress.runs else None
    planner = _planner_for(request, inputs, units, journal.work.workers)
    cut(
        journal,
        progress,
        all_stages(),
        seconds,
        lambda budget: planner(budget).plan(),
        planning_seconds=time.monotonic() - began,
    )


def _settled(
    request: PipelineRequest, journal: Journal | None, began: float
) -> tuple[Journal, Forecast]:
    """Returns the journal for this submission's budget, and the work that is left in it."""
    if not journal or not journal.runs_before:
        journal = _planned(request, journal)
        return journal, journal.forecast
    if request.seconds and request.seconds < journal.budget:
        _cut(request, journal, request.seconds, began)
    elif request.seconds:
        journal.extend(request.seconds)
    return journal, remaining(journal, progress_of(journal, request, all_stages()))


def _most_gpus(request: PipelineRequest, journal: Journal) -> float:
    """A later submission keeps the plan's number, unless it names its own workers."""
    if counts := request.workers.counts:
        return math.ceil(counts[1] * (request.workers.gpus or 1))
    return journal.forecast.gpus or math.inf


def forecast(request: PipelineRequest) -> Forecast:
    """Returns what a submission would do, and writes nothing."""
    journal, _ = claim_folder(request)
    with routing_as_before():
        return _settled(request, journal, time.monotonic())[1]


def submit(request: PipelineRequest) -> Json:
    """Runs the pipeline in a folder that the caller owns."""
    began, out = time.monotonic(), request.out
    earlier, ledger = claim_folder(request)
    with routing_as_before(), connect():
        Store.open().require_usable_for(request.model_name("lm"))
        journal, left = _settled(request, earlier, began)
        for line in left.lines():
            logger.info("%s", line)
        ledger.record({})  # This stores what the ledger has adopted from an older release.
        journal.name = request.model_name("lm")
        journal.spent[PREPARE] = journal.spent.get(PREPARE, 0) + time.monotonic() - began
        with journal.counting(PREPARE, out):
            corpus = request.inputs.corpus(ledger)
            require_same_corpus(journal, progress_of(journal, request, all_stages()), corpus, out)
            journal.corpus = corpus.fingerprint
        with holding_at_most(_most_gpus(request, journal)):
            results = Runner(all_stages(), request, journal, corpus, ledger, began).run()
    result: Json = {} if request.is_synthetic is None else {"synthetic": request.is_synthetic}
    result |= {
        "corpus": CorpusSummary.of(corpus),
        "plan": journal.forecast,
        "budget_seconds": journal.work.budget,
        "spent_seconds": journal.spent,
        **{key: value for own in results.values() for key, value in own.items()},
        "page": str(out / INDEX),
    }
    done = [stage for stage in all_stages() if results.get(stage.name)]
    finals = {x.name: request.latest_run(x) for x in done if x.trains and not x.is_sweep}
    reports = {stage: run.checkpoints.history() for stage, run in finals.items() if run}
    name = "made-up reviews" if request.is_synthetic else request.inputs.name
    Outputs(out, ledger).write({INDEX: summary_page(result, name, done, reports)})
    return result


def pipeline(request: PipelineRequest) -> Json:
    for stage in all_stages():
        if stage.trains:
            check_name(request.model_name(stage.trains[1]))
    claim_folder(request)  # A refusal now leaves not even a lock behind.
    with owning_folder(request.out):
        return submit(request)
