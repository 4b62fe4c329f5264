"""The steps of a run, which follow from its settings and the size of its corpus."""

import math
from dataclasses import dataclass

from textnets.models.char_lm import CharLMSettings
from textnets.models.settings import Settings, TrainSettings


@dataclass(frozen=True)
class Plan:
    settings: TrainSettings
    metric: str
    batch_size: int
    steps: int
    lr: float
    bytes_per_step: float
    rungs: tuple[int, ...]  # steps at which a sweep compares its trials

    @classmethod
    def of(
        cls, settings: Settings, rows: int, size: int, rung_shares: tuple[float, ...] = ()
    ) -> "Plan":
        """For a training split of `rows` texts and `size` bytes."""
        train = settings.train
        batch_size = train.batch_size or 2 ** min(max(round(math.log2(rows / 3) / 2), 4), 10)
        if isinstance(settings.model, CharLMSettings):
            # From 5e-3 at 128 units to Radford et al.'s 5e-4 at 4096.
            lr = train.lr or min(5e-3 * (128 / settings.model.num_units) ** (2 / 3), 1e-2)
            bytes_per_step = float(batch_size * train.seq_length)
            steps_per_epoch = size / bytes_per_step
        else:
            lr = train.lr or 3e-3
            batch_size = min(batch_size, rows)
            bytes_per_step = batch_size * size / rows
            steps_per_epoch = rows / batch_size
        limits = [train.max_steps, train.max_bytes and train.max_bytes / bytes_per_step]
        epochs = train.epochs or min(max(1000 / math.sqrt(rows), 2), 40)
        steps = math.ceil(min(filter(None, limits), default=epochs * steps_per_epoch))
        if settings.model.kind == "naive-bayes":  # a second pass would only count words again
            steps = min(steps, math.ceil(steps_per_epoch))
        rungs = tuple(math.ceil(share * steps) for share in rung_shares)
        return cls(train, settings.metric, batch_size, steps, lr, bytes_per_step, rungs)

    def rate_factor(self, steps_done: int) -> float:
        done = steps_done / self.steps
        if self.settings.schedule == "steps":
            factor = 0.1 ** ((done >= 0.5) + (done >= 0.75))
        else:
            factor = 1 - done if self.settings.schedule == "linear" else 1
        return factor * min(1, (steps_done + 1) / max(self.settings.warmup * self.steps, 1))

    def checkpoints_at(self, step: int) -> bool:
        if step == self.steps or step in self.rungs:
            return True
        if every := self.settings.checkpoint_every or (1000 if self.steps > 8000 else None):
            return step % every == 0
        return step * 8 // self.steps > (step - 1) * 8 // self.steps

    def logs_at(self, step: int) -> bool:
        # About 100 points for a short run, and at most 2,000 for a long one.
        return step % max(min(self.steps // 100, 50), self.steps // 2000, 1) == 0
