"""The steps of a run, which follow from its settings and the size of its corpus."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from textnets.models.settings import Settings, TrainSettings
from textnets.models.tasks import Metric, Task

MOST_STEP_BYTES = 2**19  # Puri et al. 2018 trained well with 2,048 rows of 256 bytes.
MOST_ROWS_AT_ONCE = 512  # of a language model's batch, on one worker, unless the user says


def _power_of_two(near: float, least: int, most: int) -> int:
    return min(max(2 ** round(math.log2(near)), least), most)


def batch_for_rows(rows: float) -> int:
    return _power_of_two(math.sqrt(rows / 3), 16, 1024)


def batch_for_bytes(read: float, seq_length: int) -> int:
    """A language model learns most with about as many bytes in a step as there are steps.

    So the batch grows with the workers, since more of them read more in the same time.
    """
    most = max(MOST_STEP_BYTES // seq_length, MOST_ROWS_AT_ONCE)
    return _power_of_two(math.sqrt(read) / seq_length, 16, most)


def _language_model_batch(train: TrainSettings, bytes_in_epochs: float) -> int:
    limits = train.max_steps and train.max_steps**2, train.max_bytes
    return batch_for_bytes(min(filter(None, limits), default=bytes_in_epochs), train.seq_length)


@dataclass(frozen=True)
class Plan:
    settings: TrainSettings
    task: Task
    metric: Metric
    batch_size: int
    steps: int
    lr: float
    bytes_per_step: float
    rung_shares: tuple[float, ...] = ()  # of the schedule, at which a sweep compares its trials
    loss_weights: Mapping[str, float] = field(default_factory=dict)
    # A budget in time sets the rest. The schedule then runs on from `bend_share` at `bend_step`.
    validations: int | None = None
    bend_step: int = 0
    bend_share: float = 0

    @classmethod
    def of(
        cls, settings: Settings, rows: int, size: int, rung_shares: tuple[float, ...] = ()
    ) -> "Plan":
        """For a training split of `rows` texts and `size` bytes."""
        train, kind = settings.train, settings.kind
        lr = train.lr or kind.default_lr(settings.model, train.optimizer)
        epochs = train.epochs or kind.default_epochs(settings.model, rows, size)
        if kind.task.unit == "rows":
            batch_size = min(train.batch_size or batch_for_rows(rows), rows)
            bytes_per_step = batch_size * size / rows
            steps_per_epoch = rows / batch_size
        else:
            batch_size = train.batch_size or _language_model_batch(train, epochs * size)
            bytes_per_step = float(batch_size * train.seq_length)
            steps_per_epoch = size / bytes_per_step
        limits = [train.max_steps, train.max_bytes and train.max_bytes / bytes_per_step]
        steps = math.ceil(min(filter(None, limits), default=epochs * steps_per_epoch))
        if kind.estimator and kind.estimator.counts_rows:
            steps = min(steps, math.ceil(steps_per_epoch))
        return cls(
            train,
            settings.task,
            settings.metric,
            batch_size,
            steps,
            lr,
            bytes_per_step,
            rung_shares,
            settings.loss,
        )

    @property
    def micro_batch_size(self) -> int:
        usual = MOST_ROWS_AT_ONCE if self.task.unit == "bytes" else self.batch_size
        return self.settings.micro_batch_size or min(usual, self.batch_size)

    @property
    def units_per_step(self) -> float:
        """Of the task's unit."""
        return self.bytes_per_step if self.task.unit == "bytes" else self.batch_size

    def share_done(self, step: int) -> float:
        if step >= self.steps:
            return 1
        rest = (step - self.bend_step) / (self.steps - self.bend_step)
        return self.bend_share + (1 - self.bend_share) * rest

    def rate_factor(self, steps_done: int) -> float:
        done = self.share_done(steps_done)
        if self.settings.schedule == "steps":
            factor = 0.1 ** ((done >= 0.5) + (done >= 0.75))
        else:
            factor = 1 - done if self.settings.schedule == "linear" else 1
        return factor * min(1, (steps_done + 1) / max(self.settings.warmup * self.steps, 1))

    @property
    def _checkpoint_every(self) -> int | None:
        is_long = self.steps > 8000 and not self.validations
        return self.settings.checkpoint_every or (1000 if is_long else None)

    @property
    def bytes_between_checkpoints(self) -> float:
        return min(self._checkpoint_every or self.steps / 8, self.steps) * self.bytes_per_step

    def checkpoints_at(self, step: int) -> bool:
        before, now = self.share_done(step - 1), self.share_done(step)
        if any(before < share <= now for share in (*self.rung_shares, 1)):
            return True
        if every := self._checkpoint_every:
            return step % every == 0
        parts = self.validations or 8
        return int(now * parts) > int(before * parts)

    def logs_at(self, step: int, local_steps: int = 1) -> bool:
        """Logging makes all workers wait for each other, so nodes do it when they meet anyway."""
        # About 100 points for a short run, and at most 2,000 for a long one.
        every = max(min(self.steps // 100, 50), self.steps // 2000, 1)
        is_early_check = bool(self.validations) and step.bit_count() == 1
        return step % (local_steps * max(every // local_steps, 1)) == 0 or is_early_check
