"""From a request to a run, alike for `train`, `tune`, a trial, an estimator and a thesis cell."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from textnets.bundle import Model, reopen_source
from textnets.config.recipes import MULTI_LABEL, TEACHER
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.cache import INDEX
from textnets.features.fitting.shards import Mapper
from textnets.io.storage import Location, PathLike
from textnets.models.provenance import CorpusFacts
from textnets.models.settings import Settings, Values
from textnets.runs.folder import RunFolder, storable
from textnets.runs.life import owning
from textnets.runs.record import RunKind, RunRecord, Status
from textnets.runs.resuming import (
    lack_of_time,
    other_shape,
    other_sweep_budget,
    other_work,
    recorded_defaults,
    recorded_version,
)
from textnets.runs.workers import WorkerRequest
from textnets.training.held_out import read_learned_texts
from textnets.training.job import Job, Watcher
from textnets.training.loop import current_plan, is_finished
from textnets.training.pacing import Clock
from textnets.training.parent import inherited_settings, warn_of_dropped_classes
from textnets.training.tasks import training_task
from textnets.training.tasks.teaching import check_teacher

if TYPE_CHECKING:
    from textnets.probing.watching import Watch

logger = logging.getLogger(__name__)

REGISTERING_SECONDS = 8
OpenModel = Callable[[str], Model]


@dataclass(frozen=True)
class RunRequest:
    kind: RunKind
    name: str
    space: Space
    corpus: Corpus
    storage: Location
    workers: WorkerRequest = field(default_factory=lambda: WorkerRequest.of(None, None))
    resume: bool = False
    parent: str | None = None
    watch: Sequence[str] = ()
    watch_data: Sequence[PathLike] = ()
    seconds: float | None = None  # the budget in wall-clock time
    began: float = field(default_factory=time.time)
    in_pipeline: bool = False  # whose user chooses neither `resume` nor this run's share of time
    teacher: str | None = None

    @cached_property
    def own_workers(self) -> WorkerRequest:
        """Returns the workers for this kind of model. By default, a trial has one."""
        counts = self.workers.counts or ((1, 1) if self.kind == "sweep" else None)
        return replace(self.workers, counts=counts).for_kind(self.space.settings().kind)


@dataclass(frozen=True)
class Run:
    job: Job
    folder: RunFolder
    record: RunRecord  # which `running` writes
    start_step: int  # of its latest whole checkpoint
    is_finished: bool


@dataclass
class Workspace:
    """A request that has been checked, with the models that it names opened once."""

    request: RunRequest
    open_model: OpenModel
    owned: ExitStack
    space: Space
    earlier: RunFolder | None = None  # what is being resumed
    parent: Model | None = None
    teacher: Model | None = None
    watch: "Watch | None" = None
    _sources: dict[str, Model] = field(default_factory=dict)
    _watcher: Watcher | None = None

    @property
    def seconds(self) -> float | None:
        return self.request.seconds or (self.earlier.record().seconds if self.earlier else None)

    def clock(self, spent_before: float) -> Clock | None:
        """For training, which must leave the time to register its model."""
        if not (seconds := self.seconds):
            return None
        return Clock(
            seconds - min(REGISTERING_SECONDS, seconds / 4),
            self.request.began - spent_before,
            may_overrun=self.request.in_pipeline,
            overhead=REGISTERING_SECONDS,
        )

    def refusal(self, folder: RunFolder, reason: str, can_repeat: bool = True) -> UserError:
        """Each command has its own way to start afresh, and only two of them have --resume."""
        request = self.request
        if request.kind == "cell":
            remedy, can_repeat = f"delete {folder.location}", False
        elif request.in_pipeline:
            remedy = "choose another --out"
        elif request.kind == "sweep":
            remedy = "drop --resume, and choose another --out if you gave one"
        else:
            remedy = "drop --resume"
        repeat = "To go on, repeat the first command. " if can_repeat else ""
        return UserError(
            f"Cannot resume {request.name}: {reason}. {repeat}To start afresh, {remedy}."
        )

    def source_of(self, settings: Settings, record: RunRecord | None = None) -> Model | None:
        if not (key := settings.source_key):
            return None
        if not (name := settings.flat()[key]):
            raise UserError(
                f"A {settings.kind.name} learns from another model. Name one, as in --set "
                "model.source=lm or --set model.source=hf:sentence-transformers/all-MiniLM-L6-v2."
            )
        if (name := recorded_version(record, key, name)) not in self._sources:
            source = self.open_model(name)
            self._sources[name] = self._sources[source.name] = source
        return self._sources[name]

    def start_from(self, name: str) -> None:
        self.parent = parent = self.open_model(name)
        fixed = inherited_settings(parent, self.space.settings(), self.space.overridden)
        self.space = self.space.with_values(fixed)
        warn_of_dropped_classes(parent, self.request.corpus.manifest.labels)
        if (key := self.space.settings().source_key) and parent.source:
            # The parent's own copy, since the name may mean another model by now.
            self._sources[fixed[key]] = replace(parent.source, name=fixed[key])

    def learn_from(self, name: str) -> None:
        if not (settings := self.space.settings()).features:
            raise UserError(
                f"A teacher gives labels, and a {settings.kind.name} learns from none. "
                "Drop --teacher, or train a classifier such as token-densenet."
            )
        self.teacher = self.open_model(name)
        check_teacher(self.teacher, self.request.corpus)
        self.space = self.space.with_values({TEACHER: self.teacher.name})

    def _earlier_cache(self, folder: RunFolder, source: Model | None) -> Location | None:
        """A run that has begun keeps its features, since fitting them again may give others."""
        if not (record := folder.record()).features:
            return None
        if not ((cache := self.request.storage / record.features) / INDEX).is_file():
            raise self.refusal(folder, "its features have been removed since", can_repeat=False)
        if source and not source.has_weights_of(reopen_source(cache)):
            reason = f"{source.name} has been replaced by another model since"
            raise self.refusal(folder, reason, can_repeat=False)
        return cache

    def job(self, settings: Settings, mapper: Mapper, folder: RunFolder | None = None) -> Job:
        """Prepares the data, or takes that of the run in `folder`."""
        record = folder.record() if folder and folder.exists else None
        source, request = self.source_of(settings, record), self.request
        cache = self._earlier_cache(folder, source) if folder and record else None
        corpus, storage = request.corpus, request.storage
        job = Job.of(settings, corpus, storage, mapper, source, self.parent, cache, self.teacher)
        before = record.validation if record else None
        is_alike = not before or before.fingerprint == job.inputs.held_out.facts.fingerprint
        if self.teacher and folder and not is_alike:
            reason = f"{self.teacher.name} has been replaced by another model since"
            raise self.refusal(folder, reason, can_repeat=False)
        if self.watch and not self._watcher:  # All trials get one sample, so that they compare.
            unseen = self.watch.without(read_learned_texts(job.learned_texts))
            self._watcher = unseen.sized(job.plan.bytes_between_checkpoints)
        return replace(job, watcher=self._watcher, began_on=record.hardware if record else None)

    def _record(self, kind: RunKind, values: Values) -> RunRecord:
        corpus = self.request.corpus
        rows = corpus.rows("train"), corpus.rows("test")
        facts = CorpusFacts(str(corpus.location), corpus.fingerprint, *rows, corpus.columns)
        metric = self.space.settings().metric
        name, stored = self.request.name, storable(values)
        return RunRecord(kind, name, Status.RUNNING, stored, metric, facts, seconds=self.seconds)

    @cached_property
    def own_folder(self) -> RunFolder:
        if self.earlier:
            return self.earlier
        folder = RunFolder.new(self.request.storage, self.request.name)
        self.owned.enter_context(owning(folder.location, is_new=True))
        return folder

    def sweep(self) -> tuple[RunFolder, RunRecord]:
        folder = self.own_folder
        record = self._record("sweep", self.space.flat())
        if self.earlier:
            before = self.earlier.record()
            record = replace(
                record, trial_seconds=before.trial_seconds, spent_seconds=before.spent_seconds
            )
        return folder, record

    def run_of(
        self, job: Job, folder: RunFolder | None = None, trial: tuple[int, Values] | None = None
    ) -> Run:
        """Returns a new run or an earlier one, not yet running. A trial brings its own folder."""

        def relative(read: Location | None) -> str | None:
            return read.relative_to(self.request.storage) if read else None

        folder, inputs = folder or self.own_folder, job.inputs
        record = replace(
            self._record("trial" if trial else self.request.kind, job.settings.flat()),
            steps=job.plan.steps,
            validation=inputs.held_out.facts,
            watched=job.watcher.facts if job.watcher else None,
            features=relative(inputs.cache),
            parent=relative(inputs.parent.folder if inputs.parent else None),
            texts=relative(job.learned_texts),
        )
        if trial:
            record = replace(record, number=trial[0], drawn=storable(trial[1]))
        if not folder.exists:
            return Run(job, folder, record, 0, False)
        before, history = folder.record(), folder.checkpoints.latest()[0]
        if difference := other_shape(before, record, bool(history)):
            raise self.refusal(folder, difference)
        plan = current_plan(job.plan, history, job.budget)
        has_ended = not before.status.can_go_on if trial else is_finished(history, plan)
        record = before if has_ended else replace(record, hardware=before.hardware)
        return Run(job, folder, record, history[-1].step if history else 0, has_ended)


def _watch_of(request: RunRequest, settings: Settings) -> "Watch | None":
    """A metric that is about a concept has it watched."""
    needed = settings.watched_concept
    if not (wanted := list(request.watch) or ([needed] if needed else [])):
        if request.watch_data:
            raise UserError("--watch-data needs a concept. Add one, such as --watch sentiment.")
        return None
    if not settings.kind.probeable:
        remedies = ["drop --watch"] if request.watch else []
        remedies += ["choose another train.metric"] if needed else []
        remedy = " and ".join(remedies).capitalize()
        raise UserError(f"A {settings.kind.name} has no units to watch. {remedy}.")
    from textnets.probing.watching import Watch

    watch = Watch.of(wanted, request.corpus, request.watch_data)
    if needed and needed not in watch.concepts:
        raise UserError(f"train.metric is about {needed}. Add --watch {needed}.")
    return watch


def _settle(workspace: Workspace, record: RunRecord | None) -> None:
    """Fills in the settings that follow from the other models and from the earlier run."""
    request = workspace.request
    if parent := request.parent or workspace.space.settings().train.parent:
        workspace.start_from(recorded_version(record, "train.parent", parent))
    if teacher := request.teacher or workspace.space.flat().get(TEACHER):
        workspace.learn_from(recorded_version(record, TEACHER, teacher))
    space = workspace.space
    if record:
        space = space.with_values(recorded_defaults(record, space.flat(), space.written))
    settings = space.settings()
    source = workspace.source_of(settings, record)
    training_task(settings).check(settings, request.corpus, source)
    if source and settings.source_key and settings.source_key not in space.searched:
        space = space.with_values({settings.source_key: source.name})
    workspace.space, workspace.watch = space, _watch_of(request, settings)
    if record and workspace.earlier:
        # A model's setting that is unset follows from the data, and is compared once that is read.
        values = {k: x for k, x in space.flat().items() if x is not None or "model." not in k}
        difference = other_work(record, values, settings.metric.name, request.corpus.fingerprint)
        if record.kind == "sweep":
            difference = difference or other_sweep_budget(record, space.flat())
        if difference:
            raise workspace.refusal(workspace.earlier, difference)


@contextmanager
def resolve_request(request: RunRequest, open_model: OpenModel) -> Iterator[Workspace]:
    """Refuses what it can before any long work. Until the block ends, the run is this command's."""
    with ExitStack() as owned:
        space = request.space.with_values({MULTI_LABEL: request.corpus.multi_label})
        workspace = Workspace(request, open_model, owned, space)
        latest = request.resume and RunFolder.latest(request.storage, request.name, request.kind)
        # A sweep that was refused for want of time would only replay its refusal.
        if latest and not lack_of_time(latest):
            workspace.earlier = latest
            owned.enter_context(owning(latest.location))
        _settle(workspace, workspace.earlier.record() if workspace.earlier else None)
        yield workspace
