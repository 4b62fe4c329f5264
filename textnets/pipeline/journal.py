"""`pipeline.json`: the plan and the time spent, from which a later submission carries on."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace

from textnets.errors import RunError, UserError
from textnets.evaluation.linear_peer import PeerScores
from textnets.formats import PIPELINE_FORMAT, upgrade_journal
from textnets.io.storage import Location
from textnets.pipeline.planner import LANGUAGE_MODEL, LONGEST_UNASKED, Work, plan_warnings
from textnets.planning.costs import MOST_PASSES, STARTING_SECONDS, Forecast, StageForecast
from textnets.records import from_json

JOURNAL, INDEX = "pipeline.json", "index.html"
SECONDS_BETWEEN_SAVES = 10


def run_key(stage: str, after: str) -> str:
    """Returns the key in `runs_before` of the run that a stage makes from the model `after`."""
    return f"{stage} {after}".strip()


@dataclass
class Journal:
    work: Work
    forecast: Forecast
    spent: dict[str, float] = field(default_factory=dict)
    # For each run that has begun, the folder of the last one of its name that came before it.
    runs_before: dict[str, str] = field(default_factory=dict)
    reports: dict[str, str] = field(default_factory=dict)  # by stage, the model that it is about
    peer: PeerScores | None = None
    # These say whose journal it is. Journals of older releases lack them.
    name: str | None = None  # of the language model
    corpus: str | None = None  # its fingerprint

    @classmethod
    def read(cls, folder: Location) -> "Journal | None":
        if not (file := folder / JOURNAL).is_file():
            return None
        try:
            return from_json(cls, upgrade_journal(file.read_json(), str(file)))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is damaged or not ours. Choose another --out.") from error

    def write(self, folder: Location) -> None:
        (folder / JOURNAL).write_json({"format_version": PIPELINE_FORMAT} | asdict(self))

    @property
    def total_spent(self) -> float:
        return sum(self.spent.values())

    def follow(self, stages: list[StageForecast]) -> None:
        """Replaces the plan that users see, after the budget has changed."""
        budget = self.work.budget
        self.forecast = replace(
            self.forecast,
            seconds=sum(stage.seconds for stage in stages),
            budget_seconds=budget,
            stages=stages,
            warnings=plan_warnings(stages, budget),
        )

    def _stages_after_language_model(self) -> list[str]:
        names = list(self.work.stages)
        return names[names.index(LANGUAGE_MODEL) + 1 :]

    def _seconds_after_language_model(self) -> float:
        return sum(self.work.stages[name].seconds for name in self._stages_after_language_model())

    def settle_language_model(self) -> float:
        """It takes whatever the stages before it have left. Returns its seconds."""
        work = self.work
        if LANGUAGE_MODEL not in self.spent:
            left = work.budget - self.total_spent - self._seconds_after_language_model()
            work.allowed[LANGUAGE_MODEL] = max(left, work.stages[LANGUAGE_MODEL].seconds / 2)
        return work.allowed[LANGUAGE_MODEL]

    @property
    def _has_passed_language_model(self) -> bool:
        return any(stage in self.spent for stage in self._stages_after_language_model())

    @property
    def _has_no_budget_to_keep(self) -> bool:
        """Whether the pipeline has come to its last stages without ever being given a budget."""
        work = self.work
        return (
            work.budget == LONGEST_UNASKED and not work.is_timed and self._has_passed_language_model
        )

    @property
    def budget(self) -> float:
        """Returns the seconds that a new --time is compared with."""
        return self.total_spent if self._has_no_budget_to_keep else self.work.budget

    def extend(self, seconds: float) -> None:
        """More time goes to the language model, and to doing again the stages that read it."""
        work, before = self.work, self.budget
        if seconds <= before:
            return
        if work.is_cut:  # The smallest stages may have needed more than the budget.
            before = max(before, self.total_spent, self.forecast.seconds)
        if (extra := seconds - before) > 0:
            again = self._seconds_after_language_model() if self._has_passed_language_model else 0
            used = self.spent if self._has_no_budget_to_keep else work.allowed
            added = max(extra - again, extra / 2)
            work.allowed[LANGUAGE_MODEL] = used[LANGUAGE_MODEL] + added
            sizes = work.sizes[LANGUAGE_MODEL]
            sizes["passes"] = max(sizes["passes"] * seconds / before, MOST_PASSES)
        work.budget = seconds
        self.follow(self._extended_plan() if extra > 0 else self.forecast.stages)

    def _extended_plan(self) -> list[StageForecast]:
        """The language model takes what the other stages leave, unless its passes end first."""
        work, stages = self.work, {stage.name: stage for stage in self.forecast.stages}
        for name in self._stages_after_language_model():
            seconds = self.spent.get(name, 0) + work.stages[name].seconds
            stages[name] = stages[name].lasting(seconds)
        lm, sizes = stages[LANGUAGE_MODEL], work.sizes[LANGUAGE_MODEL]
        left = work.budget - sum(stage.seconds for stage in stages.values() if stage is not lm)
        most_bytes = sizes["passes"] * lm.bytes / (lm.share_of_corpus or 1)
        seconds = max(min(left, most_bytes / sizes["speed"] + STARTING_SECONDS), lm.seconds)
        longer = lm.lasting(seconds)
        read = round(min(seconds * sizes["speed"], most_bytes))
        share = lm.share_of_corpus * read / (lm.bytes or 1)
        stages[LANGUAGE_MODEL] = replace(longer, bytes=read, share_of_corpus=share)
        return list(stages.values())

    @contextmanager
    def counting(self, stage: str, folder: Location) -> Iterator[None]:
        """Saves now and then, so that the time counts even if the process is killed."""
        origin, ended = time.monotonic() - self.spent.setdefault(stage, 0), threading.Event()

        def save() -> None:
            self.spent[stage] = time.monotonic() - origin
            self.write(folder)

        def keep_saving() -> None:
            while not ended.wait(SECONDS_BETWEEN_SAVES):
                with suppress(RunError):  # The stage will report a storage that stays down.
                    save()

        save()
        (thread := threading.Thread(target=keep_saving, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        save()
