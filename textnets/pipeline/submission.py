"""One submission of a pipeline: it claims the folder, settles the plan, and runs the stages."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from textnets.cluster.connection import connect
from textnets.cluster.routing import routing_as_before
from textnets.corpus.manifest import is_corpus
from textnets.io.outputs import Outputs
from textnets.io.readers.options import ReadOptions
from textnets.pipeline import planner
from textnets.pipeline.folder import claim_folder, owning_folder, require_same_corpus
from textnets.pipeline.inputs import CORPUS, Inputs
from textnets.pipeline.journal import Journal
from textnets.pipeline.measuring import measure
from textnets.pipeline.planner import Machines, Work
from textnets.pipeline.progress import progress_of
from textnets.pipeline.replanning import cut, remaining
from textnets.pipeline.request import PipelineRequest
from textnets.pipeline.results import PipelineResult
from textnets.pipeline.stages import Stages
from textnets.pipeline.summary import INDEX, summary_page
from textnets.registry.store import Store, check_name
from textnets.runs.folder import RunFolder
from textnets.runs.forecast import Forecast
from textnets.stages.prepare import Splitting

logger = logging.getLogger(__name__)


def _planner_for(
    request: PipelineRequest, inputs: Inputs, units: int | None = None
) -> tuple[Callable[[float | None], Work], Machines]:
    """Measures the machines, and returns a function from a budget to a plan for them."""
    size, texts = inputs.survey()
    with connect():
        machines, speeds = measure(
            request.recipes, size, texts, request.workers, request.themes_encoder
        )
    wishes = request.recipes.wishes(size)
    wishes = replace(wishes, units=units or wishes.units)
    return partial(planner.plan_work, size, speeds, machines, wishes), machines


def _planned(request: PipelineRequest, earlier: Journal | None) -> Journal:
    """Returns a new plan. `earlier` is the journal of submissions that came to no training."""
    seconds = request.seconds or (earlier.forecast.budget_seconds if earlier else None)
    plan_for, machines = _planner_for(request, request.inputs)
    work = plan_for(seconds)
    plan = planner.forecast_of(work, machines, seconds, request.can_raise_time)
    return Journal(work, plan, spent=earlier.spent if earlier else {})


def _cut(request: PipelineRequest, journal: Journal, seconds: float, began: float) -> None:
    progress, inputs = progress_of(journal, request), request.inputs
    if progress.finished >= journal.work.stages.keys():
        return
    if not inputs.given_corpus() and is_corpus(request.out / CORPUS):
        inputs = Inputs([request.out / CORPUS], ReadOptions(), Splitting())
    units = journal.work.units if planner.LANGUAGE_MODEL in progress.runs else None
    plan_for, _ = _planner_for(request, inputs, units)
    cut(journal, progress, seconds, plan_for, planning_seconds=time.monotonic() - began)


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
    return journal, remaining(journal, progress_of(journal, request))


def forecast(request: PipelineRequest) -> Forecast:
    """Returns what a submission would do, and writes nothing."""
    journal, _ = claim_folder(request)
    with routing_as_before():
        return _settled(request, journal, time.monotonic())[1]


def submit(request: PipelineRequest) -> PipelineResult:
    """Runs the pipeline in a folder that the caller owns."""
    began, out = time.monotonic(), request.out
    earlier, ledger = claim_folder(request)
    with routing_as_before(), connect():
        Store.open().require_usable_for(request.names.lm)
        journal, left = _settled(request, earlier, began)
        for line in left.lines():
            logger.info("%s", line)
        ledger.record({})  # This stores what the ledger has adopted from an older release.
        journal.name = request.names.lm
        journal.spent[planner.PREPARE] = (
            journal.spent.get(planner.PREPARE, 0) + time.monotonic() - began
        )
        with journal.counting(planner.PREPARE, out):
            corpus = request.inputs.corpus(ledger)
            require_same_corpus(journal, progress_of(journal, request), corpus, out)
            journal.corpus = corpus.fingerprint
        result = Stages(request, journal, corpus, ledger, began).run()
    result = replace(result, synthetic=request.is_synthetic)
    final_runs = (RunFolder.latest(request.storage, name, "train") for name in request.names)
    histories = [folder.checkpoints.history() if folder else [] for folder in final_runs]
    Outputs(out, ledger).write({INDEX: summary_page(result, histories[0], histories[1])})
    return result


def pipeline(request: PipelineRequest) -> PipelineResult:
    for name in request.names:
        check_name(name)
    claim_folder(request)  # A refusal now leaves not even a lock behind.
    with owning_folder(request.out):
        return submit(request)
