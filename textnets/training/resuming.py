"""When a run or a sweep may be continued, and what may differ from its first command."""

from collections.abc import Collection, Mapping
from typing import Any

from textnets.errors import UserError
from textnets.models.settings import BUDGET_KEYS, LATER_KEYS
from textnets.training.job import Job
from textnets.training.loop import Report, is_finished
from textnets.training.run_folder import RunFolder, storable

# Changing these leaves what was learned so far valid.
FREE_KEYS = ("train.checkpoint_every", "train.micro_batch_size", "train.patience", "train.min_gain")
# Their defaults follow the budget, or have changed between releases.
CHOSEN_KEYS = tuple(
    f"train.{name}" for name in ("optimizer", "batch_size", "seq_length", "lr", "weight_decay")
)


def _refusal(folder: RunFolder, difference: str) -> UserError:
    return UserError(
        f"Cannot resume {folder.record()['name']}: {difference}. "
        "Repeat the first command, or drop --resume to start a new run."
    )


def require_same_work(
    folder: RunFolder, values: Mapping[str, Any], metric: str, corpus_fingerprint: str
) -> None:
    """Budgets are left to the two `reopen` functions, which know how far the work has come."""
    record = folder.record()
    before = LATER_KEYS | record["values"] | {"train.metric": record["metric"]}
    differences = [
        f"{key} was {before[key]}, and is now {value}"
        for key, value in (storable(values) | {"train.metric": metric}).items()
        if key not in (*BUDGET_KEYS, *FREE_KEYS, "num_samples") and before.get(key, value) != value
    ]
    if record["corpus"]["fingerprint"] != corpus_fingerprint:
        differences.insert(
            0,
            f"its data was the corpus {record['corpus']['location']} with fingerprint "
            f"{record['corpus']['fingerprint']}, and this one has {corpus_fingerprint}",
        )
    if differences:
        raise _refusal(folder, "; ".join(differences))


def as_it_began(
    folder: RunFolder, values: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """Overrides for the settings that were not `given`, and were chosen otherwise or did not exist
    when the run or sweep began."""
    before = folder.record()["values"]
    new = (LATER_KEYS.keys() & values.keys()) - before.keys() - {"train.metric", "train.parent"}
    then = {key: LATER_KEYS[key] for key in new}
    then |= {key: before[key] for key in CHOSEN_KEYS if key in before and key in values}
    return {key: value for key, value in then.items() if key not in given and values[key] != value}


def reopen_run(folder: RunFolder, job: Job) -> list[Report]:
    """Returns the history to continue from."""
    record, now = folder.record(), job.record(folder.storage)
    if record["features"] != now["features"]:
        raise _refusal(folder, "its features have been removed or changed since")
    for key, value in now["values"].items():  # such as a size that was given, and is now derived
        if key.startswith("model.") and (before := record["values"].get(key, value)) != value:
            raise _refusal(folder, f"{key} was {before}, and is now {value}")
    history = folder.checkpoints.latest()[0]
    if history and job.plan.steps < record["steps"]:
        raise _refusal(
            folder, f"its budget was {record['steps']} steps, and is now only {job.plan.steps}"
        )
    if not is_finished(history, job.plan):
        folder.update(**now, result=None)
    return history


def reopen_sweep(folder: RunFolder, values: Mapping[str, Any]) -> bool:
    """Returns whether the sweep has work left."""
    before, now = folder.record()["values"], storable(values)
    for key in BUDGET_KEYS:  # finished trials would no longer compare with new ones
        if before[key] != now[key]:
            raise _refusal(folder, f"{key} was {before[key]}, and is now {now[key]}")
    if now["num_samples"] < before["num_samples"]:
        raise _refusal(
            folder, f"num_samples was {before['num_samples']}, and is now only {now['num_samples']}"
        )
    ended = sum(trial.record()["status"] != "running" for trial in folder.trials())
    if ended == now["num_samples"]:
        return False
    folder.update(values=now, result=None)
    return True
