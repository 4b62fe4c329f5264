"""`pipeline.json`: the plan and the time spent, from which a later submission carries on."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from textnets.errors import RunError, UserError
from textnets.evaluation.linear_peer import PeerScores
from textnets.formats import PIPELINE_FORMAT, upgrade_journal
from textnets.io.storage import Location
from textnets.pipeline.planner import ATLAS, LANGUAGE_MODEL, LONGEST_UNASKED, Work
from textnets.records import from_json
from textnets.runs.forecast import MOST_PASSES, Forecast

JOURNAL = "pipeline.json"
SECONDS_BETWEEN_SAVES = 10


@dataclass
class Journal:
    work: Work
    forecast: Forecast
    spent: dict[str, float] = field(default_factory=dict)
    # For each run that has begun, the folder of the last one of its name that came before it.
    runs_before: dict[str, str] = field(default_factory=dict)
    reports: dict[str, str] = field(default_factory=dict)  # by stage, the model that it is about
    peer: PeerScores | None = None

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

    def _seconds_after_language_model(self) -> float:
        names = list(self.work.stages)
        return sum(
            self.work.stages[name].seconds for name in names[names.index(LANGUAGE_MODEL) + 1 :]
        )

    def settle_language_model(self) -> float:
        """It takes whatever the stages before it have left. Returns its seconds."""
        work = self.work
        if LANGUAGE_MODEL not in self.spent:
            left = work.budget - sum(self.spent.values()) - self._seconds_after_language_model()
            work.allowed[LANGUAGE_MODEL] = max(left, work.stages[LANGUAGE_MODEL].seconds / 2)
        return work.allowed[LANGUAGE_MODEL]

    def extend(self, seconds: float) -> None:
        """More time goes to the language model, and to doing again the stages that read it."""
        work, is_finished = self.work, ATLAS in self.spent
        is_open = work.budget == LONGEST_UNASKED and not work.is_timed and is_finished
        before = sum(self.spent.values()) if is_open else work.budget
        if (extra := seconds - before) <= 0:
            return
        again = self._seconds_after_language_model() if is_finished else 0
        used = self.spent[LANGUAGE_MODEL] if is_open else work.allowed[LANGUAGE_MODEL]
        work.allowed[LANGUAGE_MODEL] = used + max(extra - again, extra / 2)
        work.budget, work.passes = seconds, max(work.passes * seconds / before, MOST_PASSES)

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
