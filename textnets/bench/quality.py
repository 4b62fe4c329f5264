"""The seconds in which a language model reaches given bits per byte, ours and stock PyTorch's.

A rate that falls to zero makes a run good only at its end. So each contender is trained several
times, with budgets that close in on the target, and its time is read off between the nearest two.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, cast

import torch

from textnets.bench.stock import StockLSTM
from textnets.config.recipes import layered, load_settings
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.progress import progress_bar
from textnets.kernels.precision import cpu_has_bf16
from textnets.models.language_model import LanguageModel
from textnets.models.lstm.network import CharLMSettings
from textnets.models.settings import Settings
from textnets.planning.costs import MOST_PASSES
from textnets.training.cpu_race import at_its_fastest
from textnets.training.implementation_choice import step_seconds
from textnets.training.learner import GradientLearner
from textnets.training.objectives import Gradients, validate
from textnets.training.plan import Plan
from textnets.training.tasks.next_byte import NextByteObjective, training_bytes, validation_bytes
from textnets.training.worker_group import WorkerGroup

logger = logging.getLogger(__name__)

FIRST_BYTES, MOST_RUNS = 400_000, 8
FIRST_STOCK_RATE = 8e-3
NEAR_ENOUGH, MOST_DOUBLINGS = 0.02, 4
WANING = 0.75  # Each doubling of the budget gains about this share of what the one before gained.


class Outcome(NamedTuple):
    bytes: float
    seconds: float
    bits: float


@dataclass(frozen=True)
class TimeToQuality:
    bits_per_byte: float
    seconds: float
    stock_seconds: float
    stock_rate: float
    share_of_stock: float


def _next_budget(before: Outcome, last: Outcome, target: float) -> float:
    span = math.log2(last.bytes / before.bytes)
    gain = max(before.bits - last.bits, 1e-3) / span * WANING ** ((span - 1) / 2)
    bits, doublings = last.bits, 0.0
    while bits > target and doublings < MOST_DOUBLINGS:
        doublings += 0.125
        bits -= 0.125 * gain * WANING ** (doublings + 0.5)
    return last.bytes * 2**doublings


def seconds_to_reach(target: float, train: Callable[[float], Outcome], most_bytes: float) -> float:
    """`train` takes a budget in bytes."""
    runs = [train(FIRST_BYTES)]
    while runs[0].bits <= target and len(runs) < MOST_RUNS:
        runs.insert(0, train(runs[0].bytes / 2))
    while len(runs) < 2 or runs[-1].bits > target + NEAR_ENOUGH:
        if runs[-1].bytes >= most_bytes or len(runs) >= MOST_RUNS:
            raise UserError(
                f"A model is still at {runs[-1].bits:.2f} bits per byte after "
                f"{runs[-1].bytes:,.0f} bytes. Raise --bits, or give a larger corpus."
            )
        budget = _next_budget(runs[-2], runs[-1], target) if runs[1:] else 2 * runs[0].bytes
        runs.append(train(min(budget, most_bytes)))
    at = max(next((at for at, run in enumerate(runs) if run.bits <= target), len(runs) - 1), 1)
    before, after = runs[at - 1 : at + 1]
    share = (before.bits - target) / max(before.bits - after.bits, 1e-3)
    return before.seconds * (after.seconds / before.seconds) ** share


def best_rate(bits_at: Callable[[float], float]) -> float:
    """Doubles or halves the rate for as long as that helps."""
    rate = FIRST_STOCK_RATE
    for factor in (2, 0.5):
        while bits_at(rate * factor) < bits_at(rate):
            rate *= factor
    return rate


class _Contest:
    def __init__(self, corpus: Corpus, overrides: Mapping[str, Any]) -> None:
        corpus.require("train")
        corpus.require("validation")
        self.overrides, self.text = dict(overrides), training_bytes(corpus, 1)
        self.validation = validation_bytes(row.text for row in corpus.records("validation"))
        self.group = WorkerGroup(torch.device("cuda" if torch.cuda.is_available() else "cpu"))

    def _objective(
        self, settings: Settings, is_stock: bool, plan: Plan, group: WorkerGroup
    ) -> NextByteObjective:
        torch.manual_seed(settings.train.seed)
        model = (
            StockLSTM(cast(CharLMSettings, settings.model)) if is_stock else settings.build(None, 0)
        )
        model = cast(LanguageModel, model.to(group.device))
        return NextByteObjective(model, self.text, self.validation, plan, group)

    def _stock_group(self, plan: Plan, build: Callable[..., NextByteObjective]) -> WorkerGroup:
        """A GPU keeps to float32, since cuDNN's fp16 would need its loss scaled."""
        has_bf16 = self.group.device.type == "cpu" and cpu_has_bf16()
        groups = map(self.group.computing, [torch.float32, *[torch.bfloat16] * has_bf16])
        return min(groups, key=lambda own: step_seconds(Gradients(build(plan, own), plan, own)))

    def train(self, stock_rate: float | None, budget: float) -> Outcome:
        """Without a rate, it trains our model."""
        stock = {"train.optimizer": "adam", "train.lr": stock_rate} if stock_rate else {}
        values = layered(self.overrides, stock | {"train.max_bytes": round(budget)})
        settings, name = (
            load_settings("char-lstm", values),
            "stock PyTorch" if stock else "textnets",
        )
        plan, build = (
            Plan.of(settings, 1, sum(self.text.sizes)),
            partial(self._objective, settings, bool(stock)),
        )
        group = (
            self._stock_group(plan, build)
            if stock
            else at_its_fastest(self.group, settings, plan, build)
        )
        learner, began = GradientLearner(build(plan, group), plan, group), time.perf_counter()
        with progress_bar(f"Training {name} on {budget:,.0f} bytes", plan.steps) as update:
            for number in range(plan.steps):
                loss = learner.step(number, plan.rate_factor(number))
                update(number + 1, "")
        loss.item()  # This waits for a GPU.
        seconds, bits = (
            time.perf_counter() - began,
            validate(learner.objective)["val_bits_per_byte"],
        )
        logger.info(
            "%s, at a rate of %g: %.3f bits per byte in %.0f s.", name, plan.lr, bits, seconds
        )
        return Outcome(budget, seconds, bits if math.isfinite(bits) else math.inf)


def time_to_quality(corpus: Corpus, bits: float, overrides: Mapping[str, Any]) -> TimeToQuality:
    contest = _Contest(corpus, overrides)
    train, most = cache(contest.train), MOST_PASSES * sum(contest.text.sizes)
    ours = seconds_to_reach(bits, partial(train, None), most)
    rate = best_rate(lambda rate: train(rate, FIRST_BYTES).bits)
    stock = seconds_to_reach(bits, partial(train, rate), most)
    return TimeToQuality(bits, ours, stock, rate, ours / stock)
