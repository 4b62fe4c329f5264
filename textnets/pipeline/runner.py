"""Running the stages in a row. Those that are done are skipped, and the rest resume."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.outputs import Ledger, Outputs
from textnets.io.progress import spoken
from textnets.pipeline.inputs import PipelineRequest
from textnets.pipeline.journal import Journal, run_key
from textnets.pipeline.measuring import final_workers
from textnets.pipeline.planner import Stage, helper_of
from textnets.pipeline.replanning import progress_of, remaining, shorten_trials
from textnets.records import Json
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunResult, TrialResult
from textnets.runs.workspace import RunRequest
from textnets.stages.training import train, tune

logger = logging.getLogger(__name__)

MOST_OVERRUN = 1.5  # times a budget that was made smaller, in one submission


@dataclass
class Runner:
    stages: Sequence[Stage]
    request: PipelineRequest
    journal: Journal
    corpus: Corpus
    ledger: Ledger
    began: float  # the `time.monotonic()` at which this submission started
    trained: dict[str, RunResult] = field(default_factory=dict)  # by stage

    def require_time_for(self, stage: str) -> None:
        """Even the smallest stages may not fit a budget that was cut, and then the rest waits."""
        journal, budget = self.journal, self.journal.work.budget
        left = remaining(journal, progress_of(journal, self.request, self.stages))
        needed = next(own.seconds for own in left.stages if own.name == stage)
        if needed and time.monotonic() - self.began + needed > MOST_OVERRUN * budget:
            minutes = math.ceil(max(left.seconds + 60, budget) / 60)
            raise UserError(
                f"The pipeline stops before the stage {stage}, which does not fit into "
                f"{spoken(budget)}. The finished stages and their models are kept. "
                f"To finish, run it again with --time {minutes}m."
            )

    def run(self) -> dict[str, Mapping[str, Any]]:
        """Returns each stage's results. A stage is left out if what it needs was not made."""
        results, models = {}, {stage.name: "" for stage in self.stages if not stage.run}
        for stage in self.stages:
            source = self.request.source_of(stage, models)
            if stage.run and source is not None and stage.name in self.journal.work.stages:
                results[stage.name] = stage.run(StageRun(self, stage, source))
            if stage.name in self.trained:
                models[stage.name] = self.trained[stage.name].model
        return results


class StageRun:
    """What a stage knows and can do while it runs. `source` is the model that it reads."""

    def __init__(self, runner: Runner, stage: Stage, source: str) -> None:
        self._runner, self.request = runner, runner.request
        self.stage, self.source, self._is_announced = stage, source, False
        self.corpus, self.ledger, self.recipes = (
            runner.corpus,
            runner.ledger,
            runner.request.recipes,
        )
        self.journal, self.work = runner.journal, runner.journal.work
        self.sizes, self.folder = self.work.sizes[stage.name], runner.request.out / stage.folder

    @property
    def winner(self) -> TrialResult:
        """Returns the best trial of the sweep that this stage needs."""
        trials = self._runner.trained[str(self.stage.needs)].trials
        assert trials
        return trials[0]

    def latest_folder(self) -> RunFolder | None:
        return self.request.latest_run(self.stage)

    @contextmanager
    def counting(self) -> Iterator[None]:
        name, journal = self.stage.name, self.journal
        if self.work.is_cut:
            self._runner.require_time_for(name)
        spent, budget = spoken(journal.total_spent), spoken(self.work.budget)
        if not self._is_announced:
            logger.info("Stage: %s. So far %s of at most %s.", name, spent, budget)
        self._is_announced = True
        with journal.counting(name, self.request.out):
            yield

    def stored_report(self, model: str, result: str, *others: str) -> Json | None:
        """Returns the stage's result, if its files are as the pipeline wrote them for `model`."""
        files = [self.folder / name for name in (result, *others)]
        is_current = self.journal.reports.get(self.stage.name) == model
        return (
            files[0].read_json()
            if is_current and all(map(self.ledger.has_written, files))
            else None
        )

    @contextmanager
    def reporting(self, model: str) -> Iterator[None]:
        with self.counting():
            yield
            self.journal.reports[self.stage.name] = model

    def _run_request(self, space: Space) -> RunRequest:
        """The request resumes only a run that this pipeline began, and from the same source."""
        stage, request = self.stage, self.request
        assert stage.trains
        latest = folder.location.name if (folder := self.latest_folder()) else ""
        before = self.journal.runs_before.setdefault(run_key(stage.name, self.source), latest)
        helper = helper_of(stage, self._runner.stages)
        return RunRequest(
            stage.trains[0],
            request.model_name(stage.trains[1]),
            space,
            self.corpus,
            request.storage,
            replace(request.workers, counts=None),
            resume=before != latest,
            seconds=self.work.allowed[stage.name]
            + (self.work.stages[helper].seconds if helper else 0),
            in_pipeline=True,
        )

    def sweep(self, space: Space) -> RunResult:
        request = self._run_request(space)
        with self.counting():
            if request.resume and request.seconds and (begun := self.latest_folder()):
                shorten_trials(begun, request.seconds)
            result = tune(request, lambda _sweep: Outputs(self.folder, self.ledger))
        self._runner.trained[self.stage.name] = result
        return result

    def train(
        self, space: Space, on_all_workers: bool = False, watch: Sequence[str] = ()
    ) -> RunResult:
        request = self._run_request(space)
        if on_all_workers:
            request = replace(
                request, workers=final_workers(self.request.workers, self.work.workers)
            )
        with self.counting():
            result = train(replace(request, watch=watch))
        self._runner.trained[self.stage.name] = result
        return result
