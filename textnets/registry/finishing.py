"""The end of a run or sweep: bring MLflow up to date, and register the best checkpoint.

All of it works from the run's folder, so it can be done later if MLflow was down.
"""

import shlex
from collections.abc import Mapping
from typing import Any

from textnets.errors import RunError
from textnets.io.storage import Location, PathLike
from textnets.models.settings import WATCHED_FIGURES
from textnets.models.tasks import merit
from textnets.registry.publishing import register
from textnets.registry.store import Store, tolerating
from textnets.registry.tracking import Tracker, log_results
from textnets.training.job import best_model
from textnets.training.loop import best_report
from textnets.training.run_folder import RunFolder


def _sync(tracker: Tracker, status: str) -> None:
    tracker.log(tracker.folder.checkpoints.history())
    tracker.end(status)
    tracker.sync()


def _draw_watched(tracker: Tracker) -> dict[str, str]:
    validations = [r.metrics for r in tracker.folder.checkpoints.history() if r.validated]
    concepts = [key.split("/")[0] for key in validations[-1] if key.endswith(WATCHED_FIGURES[0])]
    if not concepts:
        return {}
    from textnets.evaluation.pictures import watch_picture

    picture, file = watch_picture(validations, concepts), tracker.folder.location / "watch.png"
    file.write_bytes(picture)
    log_results(tracker.store, tracker.run_id, "watch", {file.name: picture}, {})
    return {"watch_picture": str(file)}


def _register_best(tracker: Tracker) -> dict[str, Any]:
    model = best_model(tracker.folder)
    registered = register(tracker.store, tracker.folder.record()["name"], model, tracker.run_id)
    return (
        registered
        | _draw_watched(tracker)
        | {
            "kind": model.kind,
            "corpus": model.info["corpus"]["location"],
            "test_rows": model.info["corpus"].get("test_rows"),
            "metrics": model.info["metrics"],
            "best_step": model.info["step"],
        }
    )


def _leaderboard_row(tracker: Tracker) -> dict[str, Any]:
    record, history = tracker.folder.record(), tracker.folder.checkpoints.history()
    status = record["status"] if record["status"] != "running" else "interrupted"
    _sync(tracker, status)
    metric, scored = record["metric"], bool(history) and status in ("finished", "stopped")
    return {
        "trial": record["number"],
        "status": status,
        "score": best_report(history, metric).metrics[metric] if scored else None,
        "steps": history[-1].step if history else 0,
        "settings": record["drawn"],
        "run_id": tracker.run_id,
        "error": record.get("error"),
    }


def _finish_sweep(sweep: Tracker, known: Mapping[int, Tracker]) -> dict[str, Any]:
    from textnets.evaluation.pictures import sweep_picture

    metric = sweep.folder.record()["metric"]
    trackers = [
        known.get(number) or Tracker(sweep.store, trial, sweep)
        for number, trial in enumerate(sweep.folder.trials())
    ]
    rows = list(map(_leaderboard_row, trackers))
    scored = [row for row in rows if row["score"] is not None]
    scored.sort(key=lambda row: (-merit(metric, row["score"]), -row["steps"]))
    if not scored:
        _sync(sweep, "failed")
        raise RunError(
            f"No trial succeeded. The first ended with: {rows[0]['error'] if rows else None}"
        )
    _sync(sweep, "finished")
    pictures = {"scores.png": sweep_picture(scored, metric)} if scored[0]["settings"] else {}
    log_results(
        sweep.store, sweep.run_id, "sweep", pictures, {f"best_{metric}": scored[0]["score"]}
    )
    ranked = scored + [row for row in rows if row["score"] is None]
    return _register_best(trackers[scored[0]["trial"]]) | {"trials": ranked}


def _is_known(tracker: Tracker, record: Mapping[str, Any]) -> bool:
    """A damaged store may have been replaced by a new one at the same address."""
    with (
        tracker.store.explaining_failure(),
        tolerating("RESOURCE_DOES_NOT_EXIST"),
    ):
        return bool(tracker.store.client.get_run(record["result"]["run_id"]))
    return False


def finish(tracker: Tracker, trials: Mapping[int, Tracker] | None = None) -> dict[str, Any]:
    """Done twice, it returns the first result."""
    record = tracker.folder.record()
    if (
        record.get("result")
        and record.get("store") == str(tracker.store)
        and _is_known(tracker, record)
    ):
        return record["result"]
    remedy = (
        "The checkpoints are safe. When the store is back, finish with:\n"
        f"  textnets models register {shlex.quote(str(tracker.folder.location))}"
    )
    with tracker.store.explaining_failure(remedy):
        if record["kind"] == "sweep":
            result = _finish_sweep(tracker, trials or {})
        else:
            _sync(tracker, "finished")
            result = _register_best(tracker)
    result["run_id"] = tracker.run_id
    tracker.folder.update(result=result, store=str(tracker.store))
    return result


def register_run(folder: PathLike) -> dict[str, Any]:
    return finish(Tracker(Store.open(), RunFolder(Location.of(folder))))
