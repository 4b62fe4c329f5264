"""What is left of a pipeline's plan, and fitting that into a smaller budget."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from textnets.io.durations import spoken
from textnets.pipeline import planner
from textnets.pipeline.journal import Journal
from textnets.pipeline.planner import Work
from textnets.pipeline.progress import Progress
from textnets.runs.folder import RunFolder
from textnets.runs.forecast import STARTING_HERE_SECONDS, STARTING_SECONDS, Forecast, StageForecast
from textnets.runs.ownership import owning

LEAST_BUDGET = 120  # A whole pipeline with fewer seconds would hardly train its models.
LEAST_TRIAL_SECONDS, BISECTIONS = 5, 20
# For each stage, the fields of `Work` that say how much it does.
SIZES = {
    planner.CLASSIFIER_SWEEP: ("classifier_rows", "fit_bytes", "validation_rows"),
    planner.TEST: ("test_rows", "peer_bytes"),
    planner.LANGUAGE_MODEL: ("units", "lm_speed", "passes"),
    planner.PROBE: ("probe_documents",),
    planner.DICTIONARY: ("dictionary_rows",),
    planner.ATLAS: ("atlas_documents",),
    planner.THEMES: ("themes_documents",),
}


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


def _resize(work: Work, smaller: Work, stage: str, progress: Progress) -> None:
    """Gives a stage that has no run yet the size and the time that it has in `smaller`."""
    for name in SIZES.get(stage, ()):
        setattr(work, name, getattr(smaller, name))
    if stage in smaller.trial_bytes:
        work.trial_bytes[stage] = smaller.trial_bytes[stage]
    work.allowed[stage] = smaller.allowed[stage]
    # The batch size of the classifier's sweep follows from this stage's forecast.
    if stage != planner.CLASSIFIER or planner.CLASSIFIER_SWEEP not in progress.runs:
        work.stages[stage] = smaller.stages[stage]


def _shorten(work: Work, smaller: Work, stage: str, run: RunFolder) -> None:
    """Gives a run that has begun less time. Its settings stay, or else it could not resume."""
    if stage == planner.THEMES:
        work.themes_rows = work.themes_dictionary_rows
        work.themes_documents = smaller.themes_documents
        if run.record().result:  # With another budget, the finished dictionary would train on.
            return
    if stage == planner.CLASSIFIER_SWEEP:  # The sweep's time included that of its features.
        work.allowed[stage] += work.stages[planner.FEATURES].seconds
        work.stages[planner.FEATURES] = replace(work.stages[planner.FEATURES], seconds=0)
    work.allowed[stage] = min(work.allowed[stage], _seconds_counted(run) + smaller.allowed[stage])


def cut(
    journal: Journal,
    progress: Progress,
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
    if planner.LM_SWEEP in progress.runs:
        work.swept_units = work.swept_units or work.units
    planned = []
    for before in journal.forecast.stages:
        stage, spent = before.name, journal.spent.get(before.name, 0)
        if stage not in unfinished or stage not in smaller.stages:
            planned.append(replace(before, seconds=spent))
            continue
        after = smaller.stages[stage]
        if run := progress.runs.get(stage):
            _shorten(work, smaller, stage, run)
            planned.append(before.lasting(min(spent + after.seconds, max(before.seconds, spent))))
        else:
            _resize(work, smaller, stage, progress)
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
