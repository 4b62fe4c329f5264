"""When a run or a sweep may be continued, and what may differ from its first command."""

import logging
import re
from collections.abc import Collection

from textnets.errors import RunError, UserError
from textnets.models.settings import BUDGET_KEYS, Values
from textnets.runs.folder import RunFolder, storable
from textnets.runs.record import RunRecord, Status
from textnets.training.pacing import TOO_LITTLE_TIME

logger = logging.getLogger(__name__)

# Changing these leaves what was learned so far valid.
FREE_KEYS = (
    *("train.checkpoint_every", "train.micro_batch_size", "train.local_steps"),
    *("train.patience", "train.min_gain"),
)
# The defaults of these follow the budget or the corpus, or have changed between releases.
MOVING_DEFAULTS = (
    *("train.optimizer", "train.batch_size", "train.seq_length", "train.lr", "train.weight_decay"),
    *("train.folds", "train.min_gain", "model.solver_bytes", "model.expansion"),
    *("model.layers", "model.dropout", "model.word_dropout", "train.patience", "model.num_classes"),
)


def lack_of_time(sweep: RunFolder) -> str | None:
    """Returns a trial's refusal, if the sweep's trials all failed and one did for want of time."""
    trials = [trial.record() for trial in sweep.trials()]
    if any(trial.status != Status.FAILED for trial in trials):
        return None
    return next((x.error for x in trials if x.error and x.error.startswith(TOO_LITTLE_TIME)), None)


def require_a_success(sweep: RunFolder) -> None:
    if refusal := lack_of_time(sweep):
        raise UserError(refusal)
    trials = [trial.record() for trial in sweep.trials()]
    if not any(trial.status in (Status.FINISHED, Status.STOPPED) for trial in trials):
        first_error = trials[0].error if trials else None
        raise RunError(f"No trial succeeded. The first ended with: {first_error}")


def recorded_defaults(record: RunRecord, values: Values, given: Collection[str]) -> Values:
    """The values that the run began with, for those of `values` that are only defaults."""
    kept = (key for key in MOVING_DEFAULTS if key in values and key not in given)
    return {
        key: record.values[key]
        for key in kept
        if record.values.get(key, values[key]) != values[key]
    }


def recorded_version(record: RunRecord | None, key: str, name: str) -> str:
    """The version that an alias meant when the run began, since the alias may have moved."""
    alias = re.fullmatch(r"(?:models:/)?([^/@:]+)(?:@[\w-]+|/latest)?", name)
    before = str(record.values.get(key)) if record else ""
    if not (alias and re.fullmatch(rf"models:/{re.escape(alias[1])}/\d+", before)):
        return name
    logger.info("The run goes on from %s, which is what %s meant when it began.", before, name)
    return before


def other_work(record: RunRecord, values: Values, metric: str, fingerprint: str) -> str | None:
    """Says what differs. Budgets are left to the functions below, which know the work's state."""
    unweighted = {key: 0 for key in (*record.values, *values) if key.startswith("loss.")}
    before = unweighted | record.values | {"train.metric": record.metric.name}
    values = unweighted | values
    differences = [
        f"{key} was {before[key]}, and is now {value}"
        for key, value in (storable(values) | {"train.metric": metric}).items()
        if key not in (*BUDGET_KEYS, *FREE_KEYS, "num_samples") and before.get(key, value) != value
    ]
    if record.corpus.fingerprint != fingerprint:
        differences.insert(
            0,
            f"its data was the corpus {record.corpus.location} with fingerprint "
            f"{record.corpus.fingerprint}, and this one has {fingerprint}",
        )
    return "; ".join(differences) or None


def other_shape(before: RunRecord, now: RunRecord, has_checkpoint: bool) -> str | None:
    """For what is known only once the data is prepared, such as a size that follows from it."""
    for key, value in now.values.items():
        if key.startswith("model.") and before.values.get(key, value) != value:
            return f"{key} was {before.values[key]}, and is now {value}"
    assert before.steps and now.steps
    if has_checkpoint and now.steps < before.steps:
        return f"its budget was {before.steps} steps, and is now only {now.steps}"
    return None


def other_sweep_budget(record: RunRecord, values: Values) -> str | None:
    now = storable(values)
    for key in BUDGET_KEYS:  # Finished trials would no longer compare with new ones.
        if record.values[key] != now[key]:
            return f"{key} was {record.values[key]}, and is now {now[key]}"
    before, samples = record.values["num_samples"], now["num_samples"]
    return f"num_samples was {before}, and is now only {samples}" if samples < before else None


def sweep_has_work_left(folder: RunFolder, samples: int, seconds: float | None = None) -> bool:
    record = folder.record()
    if record.seconds and record.status == Status.FINISHED and (seconds or 0) <= record.seconds:
        return False
    return sum(not trial.record().status.can_go_on for trial in folder.trials()) < samples
