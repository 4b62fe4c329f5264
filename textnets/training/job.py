"""What each worker of a run does, with or without Ray."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

from textnets.bundle import Model, probeable_of
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.fitting.shards import Mapper, map_here
from textnets.io.storage import Location
from textnets.kernels.devices import device_name
from textnets.models.network import Network
from textnets.models.probeable import Probeable
from textnets.models.provenance import WatchFacts
from textnets.models.settings import Settings
from textnets.training.checkpoints import Checkpoints
from textnets.training.cpu_race import at_its_fastest
from textnets.training.held_out import ensure_learned_texts, read_learned_texts
from textnets.training.implementation_choice import Hardware
from textnets.training.learner import Learner, recorded_local_steps
from textnets.training.loop import Report, fit
from textnets.training.memory import using_batches
from textnets.training.objectives import Objective, Validator
from textnets.training.pacing import Clock
from textnets.training.parent import Parent
from textnets.training.plan import Plan
from textnets.training.tasks import training_task
from textnets.training.tasks.task import RunInputs, TrainingTask
from textnets.training.tasks.teaching import taught_corpus
from textnets.training.worker_group import WorkerGroup


class Watcher(Protocol):
    @property
    def facts(self) -> WatchFacts: ...

    def check(self, model: Probeable) -> None:
        """Refuses a model or a sample that cannot be watched."""

    def metrics(self, model: Probeable) -> dict[str, float]: ...


@dataclass(frozen=True)
class Job:
    inputs: RunInputs
    learned_texts: Location  # the folder with their keys
    rung_shares: tuple[float, ...] = ()
    watcher: Watcher | None = None
    budget: Clock | None = None
    began_on: Hardware | None = None  # A resumed run keeps its precision and implementation.

    @classmethod
    def of(
        cls,
        settings: Settings,
        corpus: Corpus,
        storage: Location,
        mapper: Mapper = map_here,
        source: Model | None = None,
        parent: Model | None = None,
        cache: Location | None = None,
        teacher: Model | None = None,
    ) -> "Job":
        """`cache` has the features or activations of a run that has begun already."""
        # A run with a parent reads through the parent's own source, whose texts it includes.
        task, ancestors = training_task(settings), list(filter(None, [parent or source]))
        if teacher:
            corpus = taught_corpus(storage, corpus, teacher, mapper)
            ancestors.append(teacher)
        settings = task.check(settings, corpus, source)
        corpus = corpus.head("validation", settings.train.validation_rows)
        learning, fraction = task.training_corpus(settings, corpus), settings.train.data_fraction
        labelled_only = task.needs_labels
        texts = ensure_learned_texts(storage, learning, fraction, labelled_only, ancestors, mapper)
        held_out = task.held_out(settings, corpus, read_learned_texts(texts), ancestors)
        saved = Parent.saved(parent, settings, storage) if parent else None
        inputs = RunInputs(settings, corpus, held_out, saved)
        inputs = replace(inputs, cache=cache or task.compute_cache(inputs, source, storage, mapper))
        return cls(replace(inputs, settings=task.settled(inputs, source)), texts)

    @property
    def settings(self) -> Settings:
        return self.inputs.settings

    @property
    def task(self) -> TrainingTask:
        return training_task(self.settings)

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.settings, *self.task.size(self.inputs), self.rung_shares)

    def with_steps(self, steps: int) -> "Job":
        train = replace(self.settings.train, max_steps=steps)
        return replace(
            self, inputs=replace(self.inputs, settings=replace(self.settings, train=train))
        )

    def objective(self, group: WorkerGroup) -> Objective:
        return self.task.objective(self.inputs, self.plan, group)

    def at_its_fastest(self, group: WorkerGroup) -> WorkerGroup:
        """Returns the workers with the precision and the implementation for this job."""
        build, began = partial(self.task.objective, self.inputs), self.began_on
        precision = began.precision.replace("bfloat16", "bf16") if began else None
        group = at_its_fastest(group, self.settings, self.plan, build, precision)
        now = group.size, device_name(group.device), group.precision
        if began and (began.workers, began.device, began.precision) == now:
            kept = began.kernel_path if " + " not in began.kernel_path else group.implementation
            return group.computing(group.dtype, kept)
        return group

    def check_workers(self, workers: int) -> None:
        if workers > self.plan.batch_size:
            raise UserError(
                f"A batch of {self.plan.batch_size} cannot be shared among {workers} workers. "
                "Lower --workers, or raise train.batch_size."
            )

    def _watching(self, watcher: Watcher, network: Network, group: WorkerGroup) -> Validator:
        model = self.task.reopen(self.settings, self.inputs.cache, str(group.device))
        watcher.check(units := probeable_of(replace(model, network=network)))
        network.train()

        def metrics(network: Network) -> dict[str, float]:
            network.eval()
            found = watcher.metrics(units) if group.rank == 0 else None
            network.train()
            return group.from_first(found)

        return metrics

    def run(self, checkpoints: Checkpoints, group: WorkerGroup) -> Generator[Report, None, None]:
        """Yields the hardware, the reports that the latest checkpoint holds, and then new ones."""
        batch_size = self.plan.batch_size
        rows = min(self.plan.micro_batch_size, -(-batch_size // group.size))
        with using_batches(self.settings, batch_size, rows):
            history, tensors = checkpoints.latest()
            group, train = self.at_its_fastest(group), self.plan.settings
            local_steps = train.local_steps or recorded_local_steps(tensors or {}, group)
            plan = replace(self.plan, settings=replace(train, local_steps=local_steps))
            learner = self.task.learner(self.inputs, plan, group, resuming=bool(tensors))
            if self.watcher:
                watching = self._watching(self.watcher, learner.objective.model, group)
                learner.objective.validators.append(watching)
            if tensors:
                learner.restore(tensors)
            del tensors
            yield Report(
                0, hardware=Hardware.of(group, learner.implementation, learner.local_steps)
            )
            yield from history
            yield from self._train(learner, checkpoints, group, history)

    def _train(
        self, learner: Learner, checkpoints: Checkpoints, group: WorkerGroup, history: list[Report]
    ) -> Iterator[Report]:
        with checkpoints.in_background() as writer:
            for report in fit(learner, self.plan, group, history, self.budget):
                if report.metrics:
                    history.append(report)
                if report.validated:
                    state = learner.state()  # Every worker contributes its batch rows.
                    if group.rank == 0:
                        writer.save(state, history, self.plan.metric)
                    if self.rung_shares:  # A sweep may end the trial at this report.
                        writer.wait()
                yield report
