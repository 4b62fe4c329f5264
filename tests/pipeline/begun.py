"""A pipeline's folder and storage, as a submission that was interrupted leaves them."""

from dataclasses import dataclass, replace
from functools import partial

from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.models.provenance import CorpusFacts
from textnets.models.tasks import NEXT_BYTE
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.journal import Journal, run_key
from textnets.pipeline.planner import CorpusSize, Machines, Speeds, Wishes, forecast_of, plan_work
from textnets.pipeline.progress import progress_of
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.request import ModelNames, PipelineRequest
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunRecord, RunResult, Status
from textnets.runs.workers import WorkerRequest
from textnets.stages.prepare import Splitting

SIZE = CorpusSize(62_000, 40 * 10**6, 46_000, 24, 0)
SPEEDS = Speeds({128: 150_000, 256: 60_000, 512: 18_000}, 60_000)
MACHINES = Machines(1, 0, 2, 2, 0.6, starting_seconds=3)


def planner_with(units=None):
    return partial(plan_work, SIZE, SPEEDS, MACHINES, Wishes(units=units))


def names(name):
    return ModelNames(*(f"{name}-{model}" for model in ModelNames._fields))


@dataclass
class Begun:
    request: PipelineRequest
    journal: Journal

    @classmethod
    def of(cls, data, folder, seconds=2400):
        request = PipelineRequest(
            Inputs([data], ReadOptions(), Splitting()),
            Location.of(folder / "out"),
            names("first"),
            Recipes.of("char_lstm", "densenet", {}),
            WorkerRequest.of(None, None),
            Location.of(folder / "storage"),
            seconds,
        )
        work = planner_with()(seconds)
        return cls(request, Journal(work, forecast_of(work, MACHINES, seconds), {"prepare": 20}))

    @property
    def progress(self):
        return progress_of(self.journal, self.request)

    def run(self, stage, name, spent, after="", is_finished=True, fingerprint="f"):
        """Records the stage's run, and returns the name that its model has or will have."""
        folder, seconds = (
            RunFolder.new(self.request.storage, name),
            self.journal.work.allowed[stage],
        )
        kind, corpus = "sweep" if "sweep" in stage else "train", CorpusFacts("c", fingerprint, 1, 1)
        record = RunRecord(kind, name, Status.RUNNING, {}, next(iter(NEXT_BYTE.metrics)), corpus)
        model = f"models:/{name}/{1 if kind == 'sweep' else 2}"
        result = RunResult(model, True, None, "id", "kind", "task") if is_finished else None
        folder.write(
            replace(
                record,
                seconds=seconds,
                trial_seconds=seconds / 3,
                spent_seconds=spent,
                result=result,
            )
        )
        self.journal.runs_before[run_key(stage, after)] = ""
        self.journal.spent[stage] = spent
        return model

    def report(self, stage, model, spent=10):
        self.journal.reports[stage], self.journal.spent[stage] = model, spent

    def run_sweeps(self, **options):
        """Returns the model of the language model's sweep."""
        own = self.request.names
        best = self.run("classifier sweep", own.classifier, 200)
        self.report("test", self.run("classifier", own.classifier, 200, best))
        return self.run("language model sweep", own.lm, 200, **options)

    def run_all(self, **options):
        own = self.request.names
        lm = self.run("language model", own.lm, 1200, self.run_sweeps(**options))
        self.report("probe", lm)
        self.report("atlas", self.run("dictionary", own.dictionary, 30, lm))
        self.report("themes", self.run("themes", own.themes, 30, lm))
