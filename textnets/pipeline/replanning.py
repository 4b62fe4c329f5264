"""How far a pipeline has come, what is left of its plan, and fitting that into less time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from textnets.corpus.manifest import is_corpus
from textnets.io.progress import spoken
from textnets.pipeline.inputs import CORPUS, PipelineRequest
from textnets.pipeline.journal import INDEX, Journal, run_key
from textnets.pipeline.planner import LANGUAGE_MODEL, PREPARE, Stage, Work, helper_of
from textnets.planning.costs import STARTING_HERE_SECONDS, STARTING_SECONDS, Forecast, StageForecast
from textnets.runs.folder import RunFolder
from textnets.runs.life import owning

LEAST_BUDGET = 120  # A whole pipeline with fewer seconds would hardly train its models.
LEAST_TRIAL_SECONDS, BISECTIONS = 5, 20


@dataclass
class Progress:
    runs: dict[str, RunFolder] = field(default_factory=dict)  # by stage, for those that have begun
    finished: set[str] = field(default_factory=set)


def progress_of(journal: Journal, request: PipelineRequest, stages: Sequence[Stage]) -> Progress:
    progress, models = Progress(), {stage.name: "" for stage in stages if not stage.run}

    def trained(stage: Stage, source: str) -> str | None:
        """Returns the model that the stage has made from `source`, if it has finished."""
        before, run = (
            journal.runs_before.get(run_key(stage.name, source)),
            request.latest_run(stage),
        )
        if before is None or not run or run.location.name == before:
            return None
        progress.runs[stage.name], record = run, run.record()
        if stage.needs and models.get(stage.needs) == "":  # The run has done that stage's work.
            progress.finished.add(stage.needs)
        has_more_time = journal.work.allowed[stage.name] > (record.seconds or 0)
        if not record.result or (stage.name == LANGUAGE_MODEL and has_more_time):
            return None
        return record.result.model

    for stage in (stage for stage in stages if stage.run):
        model = request.source_of(stage, models)
        if stage.trains and model is not None and (model := trained(stage, model)):
            models[stage.name] = model
        has_report = stage.is_sweep or not stage.files or journal.reports.get(stage.name) == model
        if model is not None and has_report:
            progress.finished.add(stage.name)

    if journal.runs_before or is_corpus(request.out / CORPUS):
        progress.finished.add(PREPARE)
    # A stage that the pipeline has passed over is not left to do.
    names = [stage.name for stage in stages]
    if LANGUAGE_MODEL in progress.runs:
        progress.finished.update(names[: names.index(LANGUAGE_MODEL)])
    if (request.out / INDEX).is_file():
        progress.finished.update(name for name in names if name not in journal.spent)
    return progress


def remaining(journal: Journal, progress: Progress) -> Forecast:
    """Returns the plan without the work that is done."""

    def rest_of(stage: StageForecast) -> StageForecast:
        if stage.name in progress.finished:
            return StageForecast(stage.name, 0, note="done")
        spent = journal.spent.get(stage.name, 0)
        return stage.lasting(max(stage.seconds - spent, min(stage.seconds, STARTING_HERE_SECONDS)))

    stages = list(map(rest_of, journal.forecast.stages))
    note = f"That is what is left. {spoken(journal.total_spent)} of the budget are spent already."
    return replace(
        journal.forecast,
        seconds=sum(stage.seconds for stage in stages),
        stages=stages,
        warnings=[note, *journal.forecast.warnings],
    )


def _largest_plan(
    plan_for: Callable[[float], Work],
    stages: Sequence[str],
    seconds: float,
    budgets: Sequence[float],
) -> Work:
    """Returns the plan for the largest budget of a range in which `stages` fit into `seconds`."""
    low, high = budgets
    for _ in range(BISECTIONS):
        plan = plan_for(middle := (low + high) / 2)
        if sum(own.seconds for name, own in plan.stages.items() if name in stages) <= seconds:
            low = middle
        else:
            high = middle
    return plan_for(low)


def _seconds_counted(run: RunFolder) -> float:
    """Returns the time that the run will count as spent when it resumes."""
    record = run.record()
    return record.spent_seconds if record.kind == "sweep" else run.seconds_spent()


def _shorten(work: Work, smaller: Work, stage: Stage, run: RunFolder, helper: str | None) -> None:
    """Gives a run that has begun less time. Its settings stay, or else it could not resume."""
    name = stage.name
    work.sizes[name] |= {key: smaller.sizes[name][key] for key in stage.free_sizes}
    if stage.free_sizes and run.record().result:  # With another budget, it would train on.
        return
    if helper:  # The run's time included that stage's.
        work.allowed[name] += work.stages[helper].seconds
        work.stages[helper] = replace(work.stages[helper], seconds=0)
    work.allowed[name] = min(work.allowed[name], _seconds_counted(run) + smaller.allowed[name])


def cut(
    journal: Journal,
    progress: Progress,
    stages: Sequence[Stage],
    seconds: float,
    plan_for: Callable[[float], Work],
    planning_seconds: float = 0,
) -> None:
    """Fits the unfinished stages into what is left of `seconds`, or makes them as small as can be.

    They get what they would have in a smaller pipeline, which `plan_for` plans from its budget.
    """
    work = journal.work
    unfinished = [stage for stage in work.stages if stage not in progress.finished]
    budgets = min(seconds, LEAST_BUDGET), work.budget
    left = seconds - journal.total_spent - planning_seconds
    smaller = _largest_plan(plan_for, unfinished, left, budgets)
    planned, by_name = [], {stage.name: stage for stage in stages}
    for before in journal.forecast.stages:
        stage, spent = before.name, journal.spent.get(before.name, 0)
        if stage not in unfinished or stage not in smaller.stages:
            planned.append(replace(before, seconds=spent))
            continue
        after = smaller.stages[stage]
        if run := progress.runs.get(stage):
            _shorten(work, smaller, by_name[stage], run, helper_of(by_name[stage], stages))
            planned.append(before.lasting(min(spent + after.seconds, max(before.seconds, spent))))
        else:
            work.stages[stage], work.allowed[stage] = after, smaller.allowed[stage]
            work.sizes[stage] = smaller.sizes.get(stage, {})
            planned.append(replace(after, seconds=spent + after.seconds))
    work.budget, work.is_cut = seconds, True
    journal.follow(planned)


def shorten_trials(sweep: RunFolder, seconds: float) -> None:
    """Keeps a sweep's trials within the `seconds` that it has, since begun ones always go on."""
    with owning(sweep.location):
        record = sweep.record()
        if record.trial_seconds and record.seconds and seconds < record.seconds:
            left = max(seconds - record.spent_seconds - STARTING_SECONDS, LEAST_TRIAL_SECONDS)
            sweep.update(trial_seconds=min(record.trial_seconds, left))
