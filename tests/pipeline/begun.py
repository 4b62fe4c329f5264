"""A pipeline's folder and storage, as a submission that was interrupted leaves them."""

from dataclasses import dataclass, replace

from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.storage import Location
from textnets.models.provenance import CorpusFacts
from textnets.models.tasks import NEXT_BYTE
from textnets.pipeline.inputs import Inputs, PipelineRequest
from textnets.pipeline.journal import Journal, run_key
from textnets.pipeline.planner import CorpusSize, Planner, Speeds, UserConstraints, forecast_of
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.replanning import progress_of
from textnets.pipeline.stages import all_stages
from textnets.planning.costs import Machines
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunRecord, RunResult, Status
from textnets.runs.workers import WorkerRequest

SIZE = CorpusSize(62_000, 40 * 10**6, 46_000, 24, 0)
SPEEDS = Speeds({128: 150_000, 256: 60_000, 512: 18_000}, 60_000)
VALUES = {"model.kind": "char-lstm"}
MACHINES = Machines(1, 0, 2, 2, 0.6, starting_seconds=3)


def planner_with(units=None):
    return lambda seconds: Planner(
        all_stages(), SIZE, SPEEDS, MACHINES, UserConstraints(units=units), seconds
    ).plan()


@dataclass
class Begun:
    request: PipelineRequest
    journal: Journal

    @classmethod
    def of(cls, data, folder, seconds=2400):
        request = PipelineRequest(
            Inputs([data], ReadOptions(), Splitting()),
            Location.of(folder / "out"),
            "first",
            Recipes.of("char_lstm", "densenet", {}),
            WorkerRequest.of(None, None),
            Location.of(folder / "storage"),
            seconds,
        )
        work = planner_with()(seconds)
        return cls(request, Journal(work, forecast_of(work, MACHINES, seconds), {"prepare": 20}))

    @property
    def progress(self):
        return progress_of(self.journal, self.request, all_stages())

    def run(self, stage, name, spent, after="", is_finished=True, fingerprint="f"):
        """Records the stage's run, and returns the name that its model has or will have."""
        folder, seconds = (
            RunFolder.new(self.request.storage, name),
            self.journal.work.allowed[stage],
        )
        kind, corpus = "sweep" if "sweep" in stage else "train", CorpusFacts("c", fingerprint, 1, 1)
        record = RunRecord(
            kind, name, Status.RUNNING, VALUES, next(iter(NEXT_BYTE.metrics)), corpus
        )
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
        best = self.run("classifier sweep", "first-classifier", 200)
        self.report("test", final := self.run("classifier", "first-classifier", 200, best))
        self.report("classifier probe", final)
        self.report("classifier atlas", final)
        return self.run("language model sweep", "first-lm", 200, **options)

    def run_all(self, **options):
        lm = self.run("language model", "first-lm", 1200, self.run_sweeps(**options))
        self.report("probe", lm)
        self.report("supervised probe", self.run("supervised model", "first-supervised", 30, lm))
        self.report("atlas", self.run("dictionary", "first-dictionary", 30, lm))
        self.report("themes", self.run("themes", "first-themes", 30, lm))
