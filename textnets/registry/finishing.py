"""The end of a run or sweep: bring MLflow up to date, and register the best checkpoint.

All of it works from the run's folder, so it can be done later if MLflow was down.
"""

import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from textnets.bundle import Model
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.storage import Location, PathLike
from textnets.models.provenance import CorpusFacts
from textnets.registry.comparison import ValidationRows
from textnets.registry.publishing import register, register_alone
from textnets.registry.store import Store, tolerating
from textnets.registry.tracking import Tracker, log_results
from textnets.runs.best_model import best_model
from textnets.runs.folder import RunFolder
from textnets.runs.life import owning
from textnets.runs.record import RunRecord, RunResult, Status, TrialResult
from textnets.runs.resuming import require_a_success
from textnets.training.loop import Report, best_report
from textnets.training.tasks import training_task

RUNG_WIDTH = 0.1  # of the budget


def _draw_watched(tracker: Tracker) -> str | None:
    if not (watched := tracker.folder.record().watched):
        return None
    from textnets.evaluation.pages import watch_picture

    validations = [r.metrics for r in tracker.folder.checkpoints.history() if r.validated]
    picture = watch_picture(validations, list(watched.concepts))
    (file := tracker.folder.location / "watch.png").write_bytes(picture)
    log_results(tracker.store, tracker.run_id, "watch", {file.name: picture}, {})
    return str(file)


def _rows_of(model: Model, corpus: Corpus | None) -> ValidationRows:
    settings = model.settings
    scored = corpus and corpus.head("validation", settings.train.validation_rows)
    return partial(training_task(settings).scored_rows, settings, scored) if scored else list


def _register_best(tracker: Tracker, corpus: Corpus | None) -> RunResult:
    model, name = best_model(tracker.folder), tracker.folder.record().name
    result = register(tracker.store, name, model, tracker.run_id, _rows_of(model, corpus))
    return replace(result, watch_picture=_draw_watched(tracker))


def _history_by_share(history: list[Report], steps: int) -> dict[str, list[Report]]:
    """Returns it up to each point at which a sweep compares trials, if it validated there.

    A trial that has run out of time jumps past such points.
    """
    found: dict[str, list[Report]] = {}
    for at, report in enumerate(history):
        for share in (0.25, 0.5, 1):
            if report.validated and share <= report.share_done(steps) <= share + RUNG_WIDTH:
                found.setdefault(f"{share:.0%}", history[: at + 1])
    return found


def _trial_result(tracker: Tracker) -> TrialResult:
    record, history = tracker.folder.record(), tracker.folder.checkpoints.history()
    status = Status.INTERRUPTED if record.status == Status.RUNNING else record.status
    tracker.catch_up()
    is_scored = bool(history) and status in (Status.FINISHED, Status.STOPPED)
    assert record.number is not None and record.steps
    rungs = _history_by_share(history, record.steps) if is_scored else {}
    return TrialResult(
        record.number,
        status,
        score=best_report(history, record.metric).metrics[record.metric.name]
        if is_scored
        else None,
        steps=history[-1].step if history else 0,
        settings=record.drawn,
        run_id=tracker.run_id,
        error=record.error,
        scores_by_share={
            share: best_report(seen, record.metric).metrics[record.metric.name]
            for share, seen in rungs.items()
        },
        seconds_by_share={share: seen[-1].metrics["seconds"] for share, seen in rungs.items()},
    )


def _finish_sweep(sweep: Tracker, known: Mapping[int, Tracker], corpus: Corpus | None) -> RunResult:
    from textnets.pages.render import render_figure
    from textnets.runs.sweep_report import sweep_figure

    metric = sweep.folder.record().metric
    trackers = [
        known.get(number) or Tracker(sweep.store, trial, sweep)
        for number, trial in enumerate(sweep.folder.trials())
    ]
    trials = list(map(_trial_result, trackers))
    scores = {trial.trial: trial.score for trial in trials if trial.score is not None}
    scored = [trial for trial in trials if trial.trial in scores]
    scored.sort(key=lambda trial: (-metric.signed(scores[trial.trial]), -trial.steps))
    sweep.catch_up()
    require_a_success(sweep.folder)
    best = scored[0]
    pictures = (
        {"scores.png": render_figure(sweep_figure(scored, metric.name))} if best.settings else {}
    )
    log_results(
        sweep.store, sweep.run_id, "sweep", pictures, {f"best_{metric.name}": scores[best.trial]}
    )
    ranked = scored + [trial for trial in trials if trial.trial not in scores]
    return replace(_register_best(trackers[best.trial], corpus), trials=ranked)


def _earlier_result(store: Store, record: RunRecord) -> RunResult | None:
    """A damaged store may have been replaced by a new one at the same address.

    The embedded store's address changes when TEXTNETS_HOME is moved.
    """
    if record.result and (record.store == str(store) or store.is_embedded):
        with store.explaining_failure(), tolerating("RESOURCE_DOES_NOT_EXIST"):
            store.client.get_run(record.result.run_id)
            return record.result
    return None


def finish(
    tracker: Tracker, corpus: Corpus | None, trials: Mapping[int, Tracker] | None = None
) -> RunResult:
    """Done twice, it returns the first result. `corpus` has the rows to score the champion on."""
    record = tracker.folder.record()
    if result := _earlier_result(tracker.store, record):
        return result
    remedy = (
        "The checkpoints are safe. When the store is back, finish with:\n"
        f"  textnets models register {shlex.quote(str(tracker.folder.location))}"
    )
    with tracker.store.explaining_failure(remedy):
        if record.kind == "sweep":
            result = _finish_sweep(tracker, trials or {}, corpus)
        else:
            tracker.catch_up()
            result = _register_best(tracker, corpus)
    result = replace(result, run_id=tracker.run_id)
    tracker.folder.update(result=result, store=str(tracker.store))
    return result


def _corpus_if_unchanged(facts: CorpusFacts | None) -> Corpus | None:
    with suppress(UserError):
        if facts and (corpus := Corpus.open(facts.location)).fingerprint == facts.fingerprint:
            return corpus
    return None


def register_run(location: PathLike) -> RunResult:
    folder = RunFolder(Location.of(location))
    corpus = _corpus_if_unchanged(folder.record().corpus)
    with owning(folder.location):
        return finish(Tracker(Store.open(), folder), corpus)


def register_folder(store: Store, name: str, model: Model) -> RunResult:
    corpus = _corpus_if_unchanged(model.provenance.corpus)
    return register_alone(store, name, model, "register", _rows_of(model, corpus))
